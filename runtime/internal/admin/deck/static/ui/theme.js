// The theme is the system's, unless the operator has chosen the other one.

const THEME = 'weir.theme';
const system = () => (matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light');

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? '';
}

export function switchTheme() {
  const next = (localStorage.getItem(THEME) ?? system()) === 'dark' ? 'light' : 'dark';
  if (next === system()) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, next);
  applyTheme();
}
