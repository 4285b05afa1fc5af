const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
const moment = new Intl.DateTimeFormat('en', {
  month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23', timeZoneName: 'short',
});

export const number = (n) => whole.format(n);
export const compact = (n) => short.format(n);
export const plural = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
export const dateTime = (time) => moment.format(new Date(time));
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sum = (items, pick) => items.reduce((total, item) => total + pick(item), 0);

export function rate(perSecond) {
  if (perSecond > 0 && perSecond < 0.1) return '<0.1/s';
  return `${compact(perSecond >= 10 ? Math.round(perSecond) : perSecond)}/s`;
}

// duration keeps the two largest units: 12 s, 3 min 5 s, 2 h 40 min, 3 d 4 h.
export function duration(seconds) {
  const s = Math.max(0, Math.floor(seconds));
  const parts = [[Math.floor(s / 86400), 'd'], [Math.floor(s / 3600) % 24, 'h'], [Math.floor(s / 60) % 60, 'min'], [s % 60, 's']];
  const first = parts.findIndex(([n]) => n > 0);
  if (first < 0) return '0 s';
  return parts.slice(first, first + 2).filter(([n]) => n > 0).map((part) => part.join(' ')).join(' ');
}

export function fineDuration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 10 ? `${seconds.toFixed(1)} s` : duration(seconds);
}

export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${'KMG'[power - 1]}iB` : `${bytes} B`;
}
