// Applies the chosen theme. It is not a module, so that it runs before the first paint.
try {
  document.documentElement.dataset.theme = localStorage.getItem("tasuki-theme") ?? "system";
} catch {
  document.documentElement.dataset.theme = "system";
}
