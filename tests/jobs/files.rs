//! CSV files as people save them.

use serde_json::json;

use crate::{SMALL, common::Server, id};

const SORTED: &str = "city,people\nOslo,7\nBern,9\nLima,10\n";

#[test]
fn every_way_to_save_a_table_gives_the_same_result() {
    let server = Server::start(SMALL);
    for file in [
        "city,people\nLima,10\nOslo,7\nBern,9",
        "\u{feff}city;people\r\nLima;10\r\nOslo;7\r\nBern;9\r\n",
        "city\tpeople\rLima\t10\rOslo\t7\rBern\t9\r",
        "\u{feff}\"city\",\"people\"\r\n\"Lima\",\"10\"\n\"Oslo\",\"7\"\r\"Bern\",\"9\"",
        "\n\ncity,people\nLima,10\n\n  \nOslo,7\n,\nBern,9\n,\n,\n\n",
        "Cities\ncity,people\nLima,10\nOslo,7\nBern,9\n",
        "Cities;\n;\ncity;people\nLima;10\nOslo;7\nBern;9\n",
        "Cities, towns, and villages\n\ncity;people\nLima;10\nOslo;7\nBern;9\n",
        "Cities, 2024\n\ncity;people\nLima;10\nOslo;7\nBern;9\n",
        "# Exported: Monday, 1 May, 9:00\n# Source: census\ncity,people\nLima,10\nOslo,7\nBern,9\n",
        "sep=;\ncity;people\nLima;10\nOslo;7\nBern;9\n",
        "sep=,\ncity,people\nLima,10\nOslo,7\nBern,9\n",
    ] {
        assert_eq!(server.sorted(file, " PEOPLE "), SORTED, "{file:?}");
    }
}

#[test]
fn the_reply_says_what_was_left_out() {
    let server = Server::start(SMALL);
    let dataset = server.upload("?name=a.csv", "Report\n\nid; Name \n1;x\n;\n2;y\n").ok();
    let expected = json!({"id": "dataset-1", "name": "a.csv", "columns": ["id", " Name "], "rows": 2, "bytes": 18,
        "delimiter": "semicolon", "header_line": 3, "empty_rows": 1});
    assert_eq!(dataset, expected);
    assert_eq!(server.get("/datasets").ok(), json!([expected]));
    assert_eq!(server.get("/datasets/dataset-1/content").text(), "id, Name \n1,x\n2,y\n");
}

#[test]
fn fields_come_out_as_they_went_in() {
    let server = Server::start(SMALL);
    let file =
        b"k,v\n\"\",\"\"\n , \n\"a\"\"b\",\"two\r\nlines\"\n\"a#\",5\" nail\n\xef\xbb\xbfz,\"\xff,\0\"\n";
    let job = server.submit(json!({"kind": "sort", "input": server.dataset(file), "key": "k"}));
    server.await_end(&job);
    let expected =
        b"k,v\n,\n , \n\"a\"\"b\",\"two\r\nlines\"\na#,\"5\"\" nail\"\n\xef\xbb\xbfz,\"\xff,\0\"\n";
    assert_eq!(server.get(&format!("/jobs/{job}/output")).bytes, expected);

    assert_eq!(server.sorted("note\nb;c\n\"\"\n \na\n", "note"), "note\n\"\"\n \na\nb;c\n");
    assert_eq!(server.sorted(",k\nx,b\ny,a\n", "k"), ",k\ny,a\nx,b\n");
    assert_eq!(server.sorted("#,name\n2,x\n1,y\n", "#"), "#,name\n1,y\n2,x\n");
    assert_eq!(server.sorted("k,v\n", "k"), "k,v\n");
}

#[test]
fn a_faulty_file_is_refused_with_its_cause() {
    let server = Server::start(SMALL);
    let files: [(&[u8], &str); 12] = [
        (
            b"a,b\n1,\"x\ny\"\r\n\r\n3\n",
            "Row 2 (line 5) has 1 field, but the header on line 1 has 2: \"a,b\".",
        ),
        (b"a,b\n1,2,3\n4,5,6\n", "Row 1 (line 2) has 3 fields"),
        (b"a,b\nx,y,z\nu,v,w\n", "Row 1 (line 2) has 3 fields"),
        (b"price\n1,5\n2,5\n", "Row 1 (line 2) has 2 fields"),
        (b"Title\n\na,b\n1,2\n3,4,5\n6,7\n", "Row 2 (line 5) has 3 fields"),
        (b"a,b\n1,\"x\n2,y\n", "line 2 opens a quote that is never closed"),
        (b"a\tb\n1\t\"Big\" Ben\n", "line 2 has a quoted field that goes on"),
        (b"a,b\n1,\"x\n2,y\n3,\"z\"\n", "line 2 has a quoted field that goes on"),
        (b"a,b;c\n1,2;3\n", "?delimiter=comma or ?delimiter=semicolon"),
        (b"\xff\xfea\0,\0b\0", "UTF-16"),
        (b"\r\n\n", "no header"),
        (b"", "no header"),
    ];
    for (file, cause) in files {
        let detail = server.upload("", file).problem(400, "invalid_argument");
        assert!(detail.contains(cause), "{detail}");
    }
    let form = server.send("POST", "/api/v1/datasets", &[("content-type", "multipart/form-data")], b"--x");
    assert!(form.problem(400, "invalid_argument").contains("--data-binary"));
    assert_eq!(server.get("/datasets").ok(), json!([]));

    assert_eq!(server.upload("?delimiter=semicolon", "a,b;c\n1,2;3\n").ok()["columns"], json!(["a,b", "c"]));
    assert!(server.upload("?header_line=0", "a,b\n").problem(400, "invalid_argument").contains("from 1"));
    assert_eq!(server.upload("?header_line=2", "x,y\na,b\n1,2\n").ok()["columns"], json!(["a", "b"]));
}

#[test]
fn a_key_names_exactly_one_column() {
    let server = Server::start(SMALL);
    let input = server.dataset("id,ID,x,x\n2,1,a,b\n1,2,c,d\n");
    let sort = |key| json!({"kind": "sort", "input": input, "key": key});
    assert_eq!(server.output_of(sort("ID")), "id,ID,x,x\n2,1,a,b\n1,2,c,d\n");
    assert_eq!(server.output_of(sort("id")), "id,ID,x,x\n1,2,c,d\n2,1,a,b\n");
    let refusal = |key| server.post("/jobs", sort(key)).problem(400, "invalid_argument");
    assert_eq!(refusal("x"), "The key is ambiguous: columns 3 and 4 of dataset-1 are both named \"x\".");
    assert_eq!(
        refusal("y"),
        r#"There is no column "y" in dataset-1. Its header, on line 1, has ["id", "ID", "x", "x"]."#
    );
}

#[test]
fn numbers_compare_exactly_and_empty_keys_come_first() {
    let server = Server::start(SMALL);
    let file = "k,n\n9007199254740993,1\n1.0,2\n9007199254740992,3\n,4\n-1e3,5\n 1 ,6\n.5,7\n";
    assert_eq!(
        server.sorted(file, "k"),
        "k,n\n,4\n-1e3,5\n.5,7\n1.0,2\n 1 ,6\n9007199254740992,3\n9007199254740993,1\n"
    );

    let input = server.dataset("k\n10\n9\n\nn/a\n");
    assert_eq!(server.output_of(json!({"kind": "sort", "input": input, "key": "k"})), "k\n10\n9\nn/a\n");
    let description = &server.get("/jobs/job-2").ok()["description"];
    assert_eq!(description, r#"sort dataset-2 by "k", as text because of "n/a" in row 3 (line 5)"#);
    let as_numbers =
        server.post("/jobs", json!({"kind": "sort", "input": input, "key": "k", "key_type": "number"}));
    assert!(as_numbers.problem(400, "invalid_argument").contains("\"n/a\" in row 3 (line 5)"));
}

#[test]
fn a_join_compares_text_unless_told_otherwise() {
    let server = Server::start(SMALL);
    let (left, right) = (server.dataset("k,l\n1.0,a\n,b\n"), server.dataset("r;k\nc;1\nd;\n"));
    let mut join =
        json!({"kind": "sort_merge_join", "left": left, "right": right, "left_key": "k", "right_key": "k"});
    assert_eq!(server.output_of(join.clone()), "k,l,r,k\n,b,d,\n");
    join["key_type"] = "number".into();
    assert_eq!(server.output_of(join), "k,l,r,k\n,b,d,\n1.0,a,c,1\n");
}

#[test]
fn a_decimal_comma_is_read_or_questioned_and_never_guessed() {
    let server = Server::start(SMALL);
    assert_eq!(server.sorted("k;n\n10,5;a\n9,25;b\n9;c\n", "k"), "k,n\n9,c\n\"9,25\",b\n\"10,5\",a\n");
    assert_eq!(server.sorted("k;n\n10.5;1,5\n9.25;2\n", "k"), "k,n\n9.25,2\n10.5,\"1,5\"\n");
    assert_eq!(server.sorted("k;n\n10.0.0.2;a\n1.2.2024;b\n", "k"), "k,n\n1.2.2024,b\n10.0.0.2,a\n");

    let sort =
        |query, file| json!({"kind": "sort", "input": id(&server.upload(query, file).ok()), "key": "k"});
    let unclear = "k;n\n1,250;a\n900;b\n";
    for file in [
        unclear,
        "k;n\n10.000.000;a\n900;b\n",
        "k,n\n10 000,a\n900,b\n",
        "k;n\n1.250;1,5\n900;2\n",
        "k;n\n1.250,5;a\n9,5;b\n",
        "k,n\n\"1,250.5\",a\n9,b\n",
    ] {
        let detail = server.post("/jobs", sort("", file)).problem(400, "invalid_argument");
        assert!(detail.contains("row 1 (line 2)") && detail.contains("decimal_comma"), "{detail}");
    }
    assert_eq!(server.output_of(sort("?decimal_comma=true", unclear)), "k,n\n\"1,250\",a\n900,b\n");
}

#[test]
fn a_generated_dataset_follows_its_request_and_its_seed() {
    let server = Server::start(SMALL);
    let content = |seed, skew| {
        let request = json!({"rows": 2000, "width": 40, "distinct_keys": 10, "skew": skew, "seed": seed});
        server.get(&format!("/datasets/{}/content", server.generate(request))).text()
    };
    let counts = |csv: &str| {
        assert!(csv.starts_with("key,id,payload\n") && csv.lines().skip(1).all(|row| row.len() == 39));
        (0..10)
            .map(|key| csv.lines().filter(|row| row.starts_with(&format!("{key},"))).count())
            .collect::<Vec<_>>()
    };
    assert!(content(1, 0) == content(1, 0) && content(1, 0) != content(2, 0));
    assert!(counts(&content(1, 0)).iter().all(|count| (150..250).contains(count)));
    let skewed = counts(&content(1, 2));
    assert!(skewed[0] > 1000 && skewed[9] < 50 && skewed.iter().sum::<usize>() == 2000, "{skewed:?}");
}
