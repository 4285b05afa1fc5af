// A circuit's states over time, and what operators have done to it or to a group.

import { now } from '../lib/clock.js';
import { h } from '../lib/dom.js';
import { dateTime, fineDuration } from '../lib/format.js';
import { ago, badge, none, nothing, panel, stateName, toneOf } from './parts.js';
import { table } from './table.js';

function spells({ timeline }) {
  return timeline.map(({ at, state }, i) => {
    const end = i + 1 < timeline.length ? Date.parse(timeline[i + 1].at) : now();
    return { at, state, seconds: Math.max(0, end - Date.parse(at)) / 1000 };
  });
}

// strip draws each spell as wide as it was long.
export function strip(circuit) {
  const all = spells(circuit);
  return h('div.strip', { role: 'img', 'aria-label': `Latest states: ${all.map((s) => stateName(s.state)).join(', ') || 'no change'}` },
    all.map((s) => h('span', {
      class: toneOf(s.state), style: { flexGrow: 1 + Math.round(s.seconds * 10) }, title: `${stateName(s.state)} at ${dateTime(s.at)}`,
    })));
}

export function timeline(circuit) {
  if (!circuit.timeline.length) return panel('Timeline', nothing('This circuit has not changed state.'));
  return panel('Timeline', [
    h('figure.chart', strip(circuit), h('figcaption.axis', ago(circuit.timeline[0].at), h('span', 'now'))),
    h('div.scroller', { tabindex: 0 }, table([
      { label: 'State', cell: (s) => badge(s.state) },
      { label: 'From', kind: 'nowrap', cell: (s) => dateTime(s.at) },
      { label: 'For', kind: 'num', cell: (s) => fineDuration(s.seconds) },
    ], spells(circuit).reverse(), { key: (s) => s.at + s.state, name: 'plain' })),
  ]);
}

const deeds = { pause: 'Paused', resume: 'Resumed', retry: 'Retried', skip: 'Skipped', probe: 'Probed', open: 'Held open', close: 'Forced closed' };

export function history(actions) {
  return panel('Operator history', !actions.length ? nothing('No operator has acted on it.') : table([
    { label: 'Action', kind: 'main', cell: (a) => [h('strong', deeds[a.action] ?? a.action), a.target && [' ', h('code', a.target)]] },
    { label: 'Who', cell: (a) => a.who },
    { label: 'When', kind: 'nowrap', cell: (a) => ago(a.at) },
    { label: 'State before', cell: (a) => stateName(a.state_before) },
    { label: 'Reason', kind: 'wide', cell: (a) => a.reason || none },
  ], actions, { key: (a) => a.at }));
}
