import { path, post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { plural } from '../lib/format.js';
import { action } from '../ui/controls.js';
import { ask } from '../ui/dialog.js';
import { errorText } from '../ui/parts.js';

export function pauseOrResume(group) {
  return [
    (group.paused || group.state === 'throttled') && action('Resume…', () => resume(group)),
    !group.paused && action('Pause…', () => pause(group)),
  ];
}

function pause({ name }) {
  ask({
    title: `Pause ${name}?`,
    body: () => h('p', 'Every replica stops taking its messages, and running handlers finish. Messages wait in the stream, ',
      'within its retention limits. The pause outlasts restarts and reloads.'),
    reason: 'optional',
    confirm: () => 'Pause',
    run: (reason) => post(path`/groups/${name}/pause`, { reason }).then(() => `${name} is paused.`),
  });
}

function resume({ name, reason: why, backlog }) {
  ask({
    title: `Resume ${name}?`,
    body: () => [
      h('blockquote', why),
      h('p', `This ends its pause and any throttle on every replica. Its backlog of ${plural(backlog, 'message')} then flows, within its breaker and rate limits.`),
    ],
    reason: 'optional',
    confirm: () => 'Resume',
    run: (reason) => post(path`/groups/${name}/resume`, { reason }).then(() => `${name} is resumed.`),
  });
}

const releases = {
  retry: { verb: 'Retry', done: 'runs again', effect: 'The message runs again with fresh attempts. If it fails as before, the key is held again.' },
  skip: {
    verb: 'Skip', done: 'is now a dead letter', kind: 'danger',
    effect: 'The message becomes a dead letter, and the key’s later messages run without it. A replay would run it out of order.',
  },
};

// release retries or skips the message that a key is held at. Its sequence keeps this from touching a later one.
export function release(how, { group, key, sequence, error }) {
  const { verb, done, effect, kind } = releases[how];
  ask({
    title: `${verb} message ${sequence} of ${key || 'the empty key'}?`,
    kind,
    body: () => [errorText(error), h('p', effect)],
    reason: 'optional',
    confirm: () => verb,
    run: (reason) => post(`/held-keys/${how}`, { group, key, sequence, reason }).then(() => `Message ${sequence} ${done}.`),
  });
}
