use fantoccini::key::Key;

use super::*;

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_refusal_shows_its_holders_shortfall_and_fix_even_after_a_reload() {
    let (server, browser) = with_slot();
    allocate(&server, "hog", 500).ok();
    allocate(&server, "late", 44).problem(409, "insufficient_managed_memory");
    server.post("/reset", json!({})).ok();
    browser.open(&server.url);
    browser.await_text("#owners", "Nobody holds");

    browser.click("#events .refusal");
    browser.await_text("#moment", "late was 32 pages short");
    browser.await_text("#moment .holders", "hog 500 pages");
    browser.await_text("#moment .notice", "managed_memory of 17m");
    browser.await_text("#owners", "hog s 500");
    browser.await_text("#connection", "Paused");
    browser.click("#pause");
    browser.await_text("#owners", "Nobody holds");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn pausing_holds_the_picture_and_the_slider_goes_through_the_past() {
    let (server, browser) = with_slot();
    allocate(&server, "first", 1).ok();
    browser.await_text("#owners", "first");
    browser.click("#pause");
    allocate(&server, "second", 2).ok();
    server.post("/slots", json!({"id": "later"})).ok();
    browser.await_text("#events", "\"later\" was allocated");
    assert_eq!(browser.text("#owners .holder"), "first");
    browser.click("#pause");
    browser.await_text("#owners .holder", "second first");

    let width = browser.run("return document.querySelector('#rewind').offsetWidth").as_f64().unwrap();
    browser.point("#rewind", width - 6.0, 10.0);
    browser.drag(10.0 - width);
    browser.await_text("#owners", "Nobody holds");
    while browser.text("#connection") == "Paused" {
        browser.press("#rewind", &Key::Right);
    }
    browser.await_text("#owners .holder", "second first");
}
