import { download, hexDump, jsonProblem, jsonTokens, toText } from '../lib/bytes.js';
import { h } from '../lib/dom.js';
import { size } from '../lib/format.js';
import { redraw } from '../lib/screen.js';
import { button } from './controls.js';
import { nothing, panel } from './parts.js';

// More than this would make the page slow. The download is always whole.
const MAX_BYTES = 64 << 10;
const MAX_TOKENS = 8000;

// viewer returns a view of a payload that remembers its format, starting with the best that fits.
export function viewer(name, bytes) {
  const text = toText(bytes);
  const start = bytes.subarray(0, MAX_BYTES);
  const cut = start.length < bytes.length;
  const formats = {
    ...(text !== null && !jsonProblem(text) && { JSON: highlight(text) }),
    Text: { content: new TextDecoder().decode(start), cut },
    Hex: { content: hexDump(start), cut },
  };
  let format = text === null ? 'Hex' : Object.keys(formats)[0];
  const choose = (choice) => {
    format = choice;
    redraw();
  };

  return () => panel(['Payload ', h('span.faint', size(bytes.length))],
    !bytes.length ? nothing('The payload is empty.') : [
      h('pre.payload', { key: format, class: format.toLowerCase(), tabindex: 0 }, formats[format].content),
      formats[format].cut && nothing('Only the start is shown. Download it to see all.'),
    ],
    bytes.length > 0 && h('div.actions',
      h('div.segments', Object.keys(formats).map((choice) => h('button', { 'aria-pressed': choice === format, onclick: () => choose(choice) }, choice))),
      button('Download', () => download(`${name}.${formats.JSON ? 'json' : 'bin'}`, new Blob([bytes])))));
}

function highlight(json) {
  const content = [];
  let room = MAX_BYTES;
  for (const [kind, token] of jsonTokens(json)) {
    const part = token.slice(0, room);
    content.push(kind ? h('span', { class: kind }, part) : part);
    room -= token.length;
    if (room < 0 || content.length > MAX_TOKENS) return { content, cut: true };
  }
  return { content, cut: false };
}
