// The small pieces that every page is made of.

import { secondsSince } from '../lib/clock.js';
import { h } from '../lib/dom.js';
import { dateTime, duration, number, sentence } from '../lib/format.js';
import { icon } from './icons.js';

const tones = {
  good: ['running', 'closed', 'done', 'answering'],
  warn: ['paused', 'half_open', 'throttled', 'ack_window_full', 'waiting_for_stream', 'standby', 'keys_held'],
  bad: ['circuit_open', 'open', 'held_open', 'error', 'disconnected', 'silent', 'failed'],
  info: ['rate_limited', 'queued', 'replaying'],
};

export const toneOf = (state) => Object.keys(tones).find((tone) => tones[tone].includes(state)) ?? 'quiet';
export const stateName = (state) => (state === 'half_open' ? 'Half-open' : sentence(state.replaceAll('_', ' ')));
export const badge = (state) => h('span.badge', { class: toneOf(state) }, stateName(state));
export const tag = (text) => h('span.tag', text);
export const link = (href, ...content) => h('a', { href }, content);
export const none = h('span.faint', '–');
export const count = (n) => (n ? number(n) : h('span.faint', '0'));

export function ago(time) {
  if (!time) return none;
  const seconds = secondsSince(time);
  return h('time', { datetime: time, title: dateTime(time) }, seconds < 1 ? 'just now' : `${duration(seconds)} ago`);
}

export const lasting = (since, words = 'for') =>
  since && h('time.faint', { datetime: since, title: `Since ${dateTime(since)}` }, `${words} ${duration(secondsSince(since))}`);

export const when = (time) => (time ? [dateTime(time), h('span.faint', ' · ', ago(time))] : none);

export function heading({ parent, title, beside, summary, actions }) {
  return h('header.heading',
    h('div',
      parent && h('a.parent', { href: parent[0] }, `← ${parent[1]}`),
      h('div.title', h('h1', title), beside),
      summary && h('p.summary', summary)),
    actions && h('div.actions', actions));
}

export const panel = (title, content, aside) => h('section.panel', h('header', h('h2', title), aside), content);

export const notice = (tone, symbol, ...content) =>
  h('div.notice', { class: tone, role: tone === 'bad' && 'alert' }, icon(symbol), h('div', content));

export const empty = (symbol, title, ...hint) => h('div.empty', icon(symbol), h('strong', title), h('p', hint));
export const nothing = (text) => h('p.nothing', text);

export const stat = (label, value, detail, tone) => h('div.stat', { class: tone }, h('span.label', label), h('strong', value), h('span.detail', detail));

// facts takes [label, value] pairs, and leaves out those with no value.
export const facts = (...pairs) => h('dl.facts', pairs.map(([label, value]) => (value || value === 0) && h('div', h('dt', label), h('dd', value))));

export const errorText = (text) => h('pre.error-text', text);

// Without a total, progress shows only that work goes on.
export const progress = (done, total) => h('progress', { key: Boolean(total), ...(total && { max: total, value: done }) });
