// Keeps the current page's data fresh, for as long as the tab is in sight.

import { Refusal, dropToken, hasToken, recent } from './api.js';
import { stopClock } from './clock.js';
import { route } from './route.js';
import { redraw } from './screen.js';

const EVERY = 2000;
const SLOWEST = 10000;

export const live = {
  page: null,
  route: null,
  data: null, // from page.load
  refusal: null, // of page.load
  me: null,
  signIn: null, // {error}, while a token is needed
  groups: null, // these two are for the navigation's counts
  circuits: null,
  lost: false,
};

let timer;
let round = 0;
let loadedFor;

export function follow(pageFor) {
  const navigate = () => {
    const [from, to] = [live.route, route()];
    if (from?.section !== to.section || from.id !== to.id) Object.assign(live, { data: null, refusal: null });
    Object.assign(live, { route: to, page: pageFor(to) });
    live.page.enter?.();
    redraw();
    refresh();
  };
  addEventListener('hashchange', navigate);
  document.addEventListener('visibilitychange', refresh);
  setInterval(() => document.hidden || redraw(), 1000);
  navigate();
}

export async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  if (document.hidden) return;

  const began = performance.now();
  const news = await load().catch(failed);
  if (mine !== round) return;
  if (news.signIn) dropToken();
  if (news.data) loadedFor = live.route;
  Object.assign(live, news);
  stopClock(live.lost);
  redraw();

  // A server that is slow to answer is asked less often.
  const wait = Math.max(live.page.every ?? EVERY, live.lost ? 0 : 4 * (performance.now() - began));
  if (!live.signIn) timer = setTimeout(refresh, Math.min(wait, SLOWEST));
}

async function load() {
  const { page, route } = live;
  const last = loadedFor === route ? live.data : null;
  const me = await recent(live.me && !live.lost ? SLOWEST : 0, '/whoami');
  const [groups, circuits, content] = await Promise.all([
    recent(EVERY / 2, '/groups'),
    recent(live.circuits?.total > 1000 ? SLOWEST : EVERY / 2, '/circuits', { limit: 1 }),
    page.load(route, last).then((data) => ({ data, refusal: null }), refused),
  ]);
  return { me, groups, circuits, ...content, signIn: null, lost: false };
}

// A page that is refused for good shows why instead of its data. After a passing fault, the old data stays.
function refused(error) {
  if (error.name === 'TimeoutError') return { refusal: new Refusal(0, 'The answer took too long.') }; // /groups tells if contact is lost
  if (!(error instanceof Refusal) || error.status === 401) throw error;
  return error.status === 404 ? { refusal: error, data: null } : { refusal: error };
}

function failed(error) {
  if (!(error instanceof Refusal)) return { lost: true };
  if (error.status !== 401) return { refusal: error, lost: false };
  return { ...signedOut, signIn: { error: hasToken() && 'Weir does not accept that token.' } };
}

const signedOut = { me: null, data: null, refusal: null, groups: null, circuits: null, lost: false };

export function signOut() {
  dropToken();
  location.reload(); // which forgets all that was read with it
}

// whyNot says why no action can be taken now, if that is so.
export function whyNot() {
  if (live.lost) return 'Actions are off until contact returns.';
  if (live.me?.role !== 'operator') return 'Actions are off: this token has the viewer role, and they need an operator’s.';
  return '';
}
