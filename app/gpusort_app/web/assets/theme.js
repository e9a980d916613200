// The theme is the system's, unless the user has switched to the other one.

export const THEME = "gpusort.theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const button = document.getElementById("theme");

const systemTheme = () => (system.matches ? "dark" : "light");
const theme = () => localStorage.getItem(THEME) ?? systemTheme();

function apply() {
  document.documentElement.style.colorScheme = theme();
  button.ariaPressed = theme() === "dark";
}

button.onclick = () => {
  const other = theme() === "dark" ? "light" : "dark";
  if (other === systemTheme()) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, other);
  apply();
};
system.onchange = apply;
apply();
