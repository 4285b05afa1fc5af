// Replay jobs, as the dead letters and their history show them.

import { cancelReplay } from '../actions/letters.js';
import { h } from '../lib/dom.js';
import { number } from '../lib/format.js';
import { live } from '../lib/live.js';
import { itemLink } from '../lib/route.js';
import { action } from './controls.js';
import { describeFilter } from './filter.js';
import { ago, badge, link, progress } from './parts.js';
import { buttons, table } from './table.js';

export const unfinished = (job) => job.state === 'queued' || job.state === 'running';

export const asker = (who, at, reason) => [who, h('span.faint', ' · ', ago(at)), reason && h('p.note', reason)];

export function jobTable(jobs) {
  return table([
    {
      label: 'Letters', kind: 'main',
      cell: (job) => [link(itemLink('groups', job.group), job.group), h('p.note', job.edit_of ? 'one edited letter' : describeFilter({ ...job.filter, group: '' }))],
    },
    { label: 'State', cell: (job) => badge(job.state === 'running' ? 'replaying' : job.state) },
    {
      label: 'Progress', kind: 'wide',
      cell: (job) => [h('div.meter', progress(job.done, job.total), `${number(job.done)} of ${number(job.total)}`), h('p.note', remark(job))],
    },
    { label: 'Asked by', kind: 'wide', cell: (job) => asker(job.who, job.asked_at, job.reason) },
    buttons((job) => unfinished(job) && action('Cancel…', () => cancelReplay(job))),
  ], jobs, { key: (job) => job.id, name: 'jobs' });
}

function remark(job) {
  if (job.cancelled_by) return [`Cancelled by ${job.cancelled_by}`, job.cancel_reason && `: ${job.cancel_reason}`];
  if (job.unreadable) return `${number(job.unreadable)} could not be read, and stay`;
  if (!unfinished(job)) return '';
  const group = live.groups.groups.find((g) => g.name === job.group);
  return group ? group.trouble && `Waiting: ${group.reason}` : 'Waiting for a replica that runs this group';
}
