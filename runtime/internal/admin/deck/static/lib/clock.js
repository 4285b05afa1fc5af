// Ages and countdowns go by the server's clock, since a laptop's may be wrong.

let offset = 0;
let lastHeard = 0;
let stopped = false;

export function setClock(serverTime) {
  lastHeard = Date.parse(serverTime);
  offset = lastHeard - Date.now();
}

// While contact is lost the clock stands still, so that old data does not seem to move on.
export function stopClock(stop) {
  stopped = stop;
}

export const now = () => (stopped ? lastHeard : Date.now() + offset);
export const secondsSince = (time) => (now() - Date.parse(time)) / 1000;
export const secondsOfSilence = () => (Date.now() + offset - lastHeard) / 1000;
