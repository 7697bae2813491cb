// Light or dark: as the system has it, until the user picks.

const KEY = "theme";

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(KEY) ?? "";
}

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (localStorage.getItem(KEY) ?? system) === "dark" ? "light" : "dark";
  if (other === system) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, other);
  applyTheme();
}
