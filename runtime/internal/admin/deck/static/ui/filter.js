// A filter of dead letters, as the API's bodies take it.

import { dateTime, plural } from '../lib/format.js';

const words = {
  ids: (ids) => (ids.length < 10 ? plural(ids.length, 'chosen letter') : 'chosen letters'), // the history keeps ten ids
  group: (name) => `group ${name}`,
  class: (name) => `class ${name}`,
  pattern: (pattern) => `error like “${pattern}”`,
  subject: (subject) => `subject ${subject}`,
  error: (text) => `error holds “${text}”`,
  since: (time) => `from ${dateTime(time)}`,
  until: (time) => `before ${dateTime(time)}`,
};

export function filterOf(query) {
  return Object.fromEntries(Object.entries(query).filter(([name, value]) => value && name !== 'ids' && Object.hasOwn(words, name)));
}

export const asQuery = ({ ids, ...rest }) => ({ id: ids, ...rest });

// A search by subject or error reads only so far, so its total may be a lower bound.
export function matchCount({ total, exact }) {
  if (exact) return plural(total, 'letter');
  return total ? `At least ${plural(total, 'letter')}` : 'Not all searched yet';
}

export function describeFilter(filter) {
  return Object.keys(words).filter((name) => filter[name]).map((name) => words[name](filter[name])).join(', ') || 'every letter';
}
