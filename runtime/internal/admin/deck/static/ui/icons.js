import { h } from '../lib/dom.js';

const shapes = {
  groups: 'M3 5h14M3 10h14M3 15h9',
  circuits: 'M1.5 13H5l8-7M14 13h4.5M5 13h.01M14 13h.01',
  'dead-letters': 'M3 5h14v10H3zM3 6l7 5 7-5',
  'held-keys': 'M9 10a3.2 3.2 0 1 1-6.4 0A3.2 3.2 0 0 1 9 10zM9 10h8.5v3M14 10v2.5',
  fleet: 'M3 4h14v5H3zM3 11h14v5H3zM6 6.5h.01M6 13.5h.01',
  probe: 'M2 10h3.5L8 4l4 12 2.5-6H18',
  search: 'M14 9A5 5 0 1 1 4 9a5 5 0 0 1 10 0zM12.7 12.7 17 17',
  check: 'M4.5 10.5 8 14l7.5-8',
  warning: 'M10 3 18 17H2zM10 8.5V12M10 14.5h.01',
  eye: 'M2 10s3-5.5 8-5.5 8 5.5 8 5.5-3 5.5-8 5.5S2 10 2 10zM12 10a2 2 0 1 1-4 0 2 2 0 0 1 4 0z',
  theme: 'M17 10A7 7 0 1 1 3 10a7 7 0 0 1 14 0zM10 3v14M10 7l4.5-2.2M10 11l6.5-3.2M10 15l7-3.5',
  keyboard: 'M2 5h16v10H2zM5.5 8.5h.01M8.5 8.5h.01M11.5 8.5h.01M14.5 8.5h.01M6.5 12h7',
  cross: 'M6 6l8 8M14 6l-8 8',
};

export const icon = (name) => h('svg.icon', { viewBox: '0 0 20 20', 'aria-hidden': true }, h('path', { d: shapes[name] }));
