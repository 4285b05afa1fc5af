import { h } from '../lib/dom.js';
import { duration, rate } from '../lib/format.js';
import { panel } from './parts.js';

const HEIGHT = 100;
const NO_SERIES = [0, 0];
const drawn = new WeakMap();

// spark draws a series from zero to its own peak. A series outlasts several redraws, and is drawn once.
export function spark(series = NO_SERIES, tone) {
  if (!drawn.has(series)) drawn.set(series, draw(series, tone));
  return drawn.get(series);
}

function draw(values, tone) {
  const peak = Math.max(...values);
  const line = values.map((v, x) => `${x},${Math.round(HEIGHT * (1 - v / (peak || 1)))}`).join(' ');
  const width = values.length - 1;
  return h('svg.spark', { class: peak ? tone : 'flat', viewBox: `0 0 ${width} ${HEIGHT}`, preserveAspectRatio: 'none', role: 'img' },
    h('title', `Peak ${rate(peak)}`),
    h('polygon', { points: `0,${HEIGHT} ${line} ${width},${HEIGHT}` }),
    h('polyline', { points: line }));
}

// chart is a large spark with its scales. charts is the API's answer that the series came from.
export function chart(title, current, series, tone, charts) {
  const peak = Math.max(0, ...(series ?? []));
  return panel(title, h('figure.chart',
    h('span.faint', `Peak ${rate(peak)}`),
    spark(series, tone),
    h('figcaption.axis', h('span', `${duration(charts.points * charts.step_seconds)} ago`), h('span', 'now'))),
  h('strong', rate(current)));
}

// total adds up one series of every group.
export const total = (charts, name) =>
  Array.from({ length: charts.points }, (_, i) => charts.groups.reduce((n, group) => n + group[name][i], 0));
