// What surrounds every page: the navigation, and the notices that say how far the page can be trusted.

import { secondsOfSilence } from '../lib/clock.js';
import { h } from '../lib/dom.js';
import { compact, duration, sentence, sum } from '../lib/format.js';
import { live, signOut } from '../lib/live.js';
import { listLink } from '../lib/route.js';
import { icon } from './icons.js';
import { showShortcuts } from './keyboard.js';
import { empty, link, notice } from './parts.js';
import { switchTheme } from './theme.js';

export const troubled = () => live.groups?.groups.filter((g) => g.trouble).length ?? 0;

export function shell() {
  const { section, id } = live.route;
  return [
    h('button.button.skip', { onclick: () => document.querySelector('main').focus() }, 'Skip to the page'),
    h('div.top', bar(), live.lost && lostContact()),
    h('main', { key: `${section}/${id}`, tabindex: -1, class: live.lost && 'stale' }, notices(), content()),
  ];
}

function bar() {
  const { me, lost } = live;
  return h('header.bar',
    h('a.brand', { href: '#/groups' }, h('img', { src: 'icon.svg', alt: '' }), h('strong', 'Weir'), h('span.clip', me?.fleet)),
    navigation(),
    h('div.session',
      (me || lost) && h('span.pulse', { class: lost ? 'bad' : 'good' }, lost ? 'No contact' : 'Live'),
      me?.tokens && [h('span.who.clip', { title: `${me.name} has the ${me.role} role` }, me.name), h('button.bare', { onclick: signOut }, 'Sign out')],
      h('button.bare.shortcuts', { onclick: showShortcuts, title: 'Keyboard shortcuts' }, icon('keyboard')),
      h('button.bare', { onclick: switchTheme, title: 'Switch between light and dark' }, icon('theme'))));
}

function navigation() {
  const groups = live.groups?.groups ?? [];
  const circuits = live.circuits?.counts;
  const here = live.page.section ?? live.route.section;
  return h('nav', [
    ['groups', 'Groups', troubled(), 'bad', 'in trouble'],
    ['circuits', 'Circuits', circuits && circuits.open + circuits.half_open, 'bad', 'not closed'],
    ['dead-letters', 'Dead letters', sum(groups, (g) => g.dead_letters), 'quiet', 'kept'],
    ['held-keys', 'Held keys', sum(groups, (g) => g.held_keys), 'warn', 'held'],
    ['fleet', 'Fleet'],
  ].map(([section, label, n, tone, meaning]) => h('a', { href: listLink(section), 'aria-current': section === here && 'page' },
    icon(section), h('span', label), n > 0 && h('span.count', { class: tone, title: `${n} ${meaning}` }, compact(n)))));
}

function lostContact() {
  return h('div.lost', icon('warning'), h('span',
    h('strong', { role: 'alert' }, 'Lost contact with Weir. '),
    live.me && `What you see is ${duration(secondsOfSilence())} old, and actions are off. `,
    'Trying again…'));
}

function notices() {
  const { me, data, refusal, groups } = live;
  const partial = data?.partial ?? groups?.partial;
  return [
    me?.role === 'viewer' && notice('quiet', 'eye', h('strong', 'View only. '), `The token “${me.name}” has the viewer role. To act, sign out and use an operator’s token.`),
    partial && notice('warn', 'warning', h('strong', 'This may not be the whole picture. '), sentence(partial)),
    refusal && data && notice('bad', 'warning', h('strong', 'This page could not be updated. '), sentence(refusal.message)),
  ];
}

function content() {
  const { page, data, refusal, route } = live;
  if (data) return page.view(data, route);
  if (!refusal) return !live.lost && h('p.loading', 'Loading…');
  const gone = refusal.status === 404;
  return h('section.panel', empty(gone ? 'search' : 'warning', gone ? 'Not found' : 'This page could not be loaded',
    (gone && page.gone) || sentence(refusal.message), h('br'), link(listLink(page.section ?? route.section), 'Back to the list')));
}
