// The page, its subject and its filters are all in the URL's fragment: #/circuits/payments, #/dead-letters?group=orders.

import { withQuery } from './api.js';

export function route() {
  const [where, ...query] = location.hash.slice(2).split('?');
  const [section, id = ''] = where.split('/');
  return { section: section || 'groups', id: decode(id), query: Object.fromEntries(new URLSearchParams(query.join('?'))) };
}

function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

export const listLink = (section, query) => withQuery(`#/${section}`, query);
export const itemLink = (section, id) => `#/${section}/${encodeURIComponent(id)}`;

// refined links to this list with other filters, from its first page unless a cursor is among them.
export function refined(changes) {
  const { section, query } = route();
  return listLink(section, { ...query, cursor: '', ...changes });
}

// refine goes there without adding to the browser's history, as typing should.
export const refine = (changes) => location.replace(refined(changes));
