import { render } from './lib/dom.js';
import { follow, live } from './lib/live.js';
import { onRedraw } from './lib/screen.js';
import circuit from './pages/circuit.js';
import circuits from './pages/circuits.js';
import fleet from './pages/fleet.js';
import group from './pages/group.js';
import groups from './pages/groups.js';
import heldKeys from './pages/held-keys.js';
import letter from './pages/letter.js';
import letterHistory from './pages/letter-history.js';
import letters from './pages/letters.js';
import { signIn } from './pages/sign-in.js';
import { onKey } from './ui/keyboard.js';
import { shell, troubled } from './ui/shell.js';
import { applyTheme } from './ui/theme.js';

// Each section has a page for its list, and may have one for an item. A page is:
//
//   title
//   load(route, last)   fetches its data; last is what it fetched before for the same URL
//   view(data, route)   describes it
//   every, enter, section, gone   optional: its pace in milliseconds, a call at each change of URL, its place in the
//                                 navigation, and its words for a 404
const sections = new Map([
  ['groups', [groups, group]],
  ['circuits', [circuits, circuit]],
  ['dead-letters', [letters, letter]],
  ['dead-letter-history', [letterHistory]],
  ['held-keys', [heldKeys]],
  ['fleet', [fleet]],
]);

function pageFor({ section, id }) {
  const page = sections.get(section)?.[id ? 1 : 0];
  if (!page) location.replace('#/groups');
  return page ?? groups;
}

const app = document.getElementById('app');

onRedraw(() => {
  const before = app.querySelector('main');
  render(app, live.signIn ? signIn() : shell());
  const main = app.querySelector('main');
  if (before && main !== before) {
    scrollTo(0, 0);
    (main.querySelector('[autofocus]') ?? main).focus({ preventScroll: true });
  }

  const alarm = live.lost ? '(no contact) ' : troubled() ? `(${troubled()}) ` : '';
  const title = alarm + [live.route.id || live.page.title, live.me?.fleet, 'Weir'].filter(Boolean).join(' · ');
  if (document.title !== title) document.title = title;
});

applyTheme();
addEventListener('keydown', onKey);
follow(pageFor);
