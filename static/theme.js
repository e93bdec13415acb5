// A classic script in the head, so that a chosen theme is set before the first paint.
// Canvases redraw on the window's `themechange` event.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (system.matches ? "dark" : "light");
  const apply = () => {
    document.documentElement.dataset.theme = localStorage.getItem("segmentry-theme") ?? systemTheme();
    dispatchEvent(new Event("themechange"));
  };
  apply();
  system.addEventListener("change", apply);
  addEventListener("DOMContentLoaded", () => {
    document.getElementById("theme")?.addEventListener("click", () => {
      const theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
      if (theme === systemTheme()) localStorage.removeItem("segmentry-theme");
      else localStorage.setItem("segmentry-theme", theme);
      apply();
    });
  });
}
