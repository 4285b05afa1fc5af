import { setClock } from './clock.js';

const TOKEN = 'weir.token';
const VIEW_TIMEOUT = 8000;

// A Refusal is Weir's own answer. Any other error from here means that Weir was not reached.
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// The token lasts as long as the tab, and travels only in a header.
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);
export const dropToken = () => sessionStorage.removeItem(TOKEN);

// path`/groups/${name}` escapes each value as one segment.
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

// withQuery leaves out empty values, and repeats the name of an array.
export function withQuery(base, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().filter(Boolean).map((value) => [name, value]));
  return pairs.length ? `${base}?${new URLSearchParams(pairs)}` : base;
}

export async function send(url, options) {
  const headers = { 'Content-Type': 'application/json' };
  if (hasToken()) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem(TOKEN)))}`;
  const response = await fetch(`api/v1${url}`, { ...options, headers });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw typeof body?.error === 'string' ? new Refusal(response.status, body.error) : new Error(`HTTP ${response.status}`);
}

async function exchange(url, options) {
  const answer = await (await send(url, options)).json();
  if (answer.now) setClock(answer.now);
  return answer;
}

export const get = (url, query) => exchange(withQuery(url, query), { signal: AbortSignal.timeout(VIEW_TIMEOUT) });

export function post(url, body, signal) {
  return exchange(url, { method: 'POST', body: JSON.stringify(body), signal }).finally(() => body.dry_run || answers.clear());
}

const answers = new Map();

// recent is get, but makes do with an answer that was asked for in the last maxAge milliseconds, and since any action.
export function recent(maxAge, url, query) {
  const key = withQuery(url, query);
  const last = answers.get(url);
  if (last?.key === key && performance.now() - last.at < maxAge) return last.answer;
  const answer = get(key);
  answers.set(url, { key, answer, at: performance.now() });
  answer.catch(() => answers.delete(url));
  return answer;
}

export const explain = (error) =>
  error instanceof Refusal ? error.message : 'Weir did not answer, so this may or may not have been done. Look before you try again.';
