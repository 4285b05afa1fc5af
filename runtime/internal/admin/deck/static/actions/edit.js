import { path, post } from '../lib/api.js';
import { compactJSON, fromHex, fromText, indentJSON, jsonProblem, toBase64, toHex, toText } from '../lib/bytes.js';
import { h } from '../lib/dom.js';
import { ask } from '../ui/dialog.js';
import { errorText } from '../ui/parts.js';

const MAX_INDENTED = 64 << 10; // a text area with more lines than this makes is slow

// editAndReplay sends only the parts that were changed, so the others stay byte for byte.
export function editAndReplay(letter, bytes, then) {
  const payload = payloadEditor(bytes);
  const headers = headerEditor(letter.headers ?? {});
  ask({
    title: 'Edit and replay',
    wide: true,
    body: () => [
      errorText(letter.error),
      payload.view(),
      headers.view(),
      h('p.note', 'The edited letter takes this one’s place, with the same subject and message ID. Export the original first if you may want it.'),
    ],
    ready: () => payload.valid() && headers.valid(),
    reason: 'optional',
    confirm: () => (payload.changed() || headers.changed() ? 'Replay edited' : 'Replay unchanged'),
    async run(reason) {
      await post(path`/dead-letters/${letter.id}/replay`, { reason, data: payload.edit(), headers: headers.edit() });
      then();
      return `Replaying the letter to ${letter.group}.`;
    },
  });
}

// editor is a text area whose parse returns {encode} or {problem}. With both, the problem is only a warning.
function editor({ name, label, hint, rows, original, parse }) {
  let text = original;
  let parsed = {};
  const oninput = ({ target }) => {
    text = target.value;
    parsed = text === original ? {} : parse(text);
  };
  return {
    changed: () => text !== original,
    valid: () => text === original || 'encode' in parsed,
    edit: () => parsed.encode?.(),
    view: () => h('label.field',
      h('span', `${label} `, h('span.faint', hint)),
      h('textarea', { name, rows, value: original, autofocus: name === 'payload', oninput, spellcheck: 'false', autocapitalize: 'off' }),
      parsed.problem && h('span.problem', { class: parsed.encode ? 'warn' : 'bad' }, parsed.problem)),
  };
}

function payloadEditor(bytes) {
  const field = { name: 'payload', label: 'Payload', rows: 12 };
  const text = toText(bytes);
  // A text area turns every line ending into \n. Where that could not be undone, the payload is edited as hex.
  const ending = text?.includes('\r\n') ? '\r\n' : '\n';
  const original = text?.replace(/\r\n?/g, '\n');
  if (text === null || original.replaceAll('\n', ending) !== text) {
    const parse = (hex) => {
      const edited = fromHex(hex);
      return edited ? { encode: () => toBase64(edited) } : { problem: 'Write each byte as two hex digits.' };
    };
    return editor({ ...field, hint: 'as hex', original: toHex(bytes), parse });
  }
  const wasJSON = !jsonProblem(text);
  const indented = wasJSON && bytes.length <= MAX_INDENTED && compactJSON(text) === text;
  const parse = (edited) => {
    const problem = wasJSON && jsonProblem(edited);
    const sent = () => (indented && !problem ? compactJSON(edited) : edited.replaceAll('\n', ending));
    return { encode: () => toBase64(fromText(sent())), problem: problem && `This is no longer JSON: ${problem}` };
  };
  if (indented) return editor({ ...field, hint: 'JSON, indented here and sent compact as it came', original: indentJSON(text), parse });
  return editor({ ...field, hint: wasJSON ? 'JSON' : 'text', original, parse });
}

function headerEditor(headers) {
  const original = Object.entries(headers).flatMap(([name, values]) => values.map((value) => `${name}: ${value}`)).join('\n');
  return editor({ name: 'headers', label: 'Headers', hint: 'Name: value, one on each line', rows: 3, original, parse: parseHeaders });
}

function parseHeaders(text) {
  const headers = Object.create(null);
  for (const [i, line] of text.split('\n').entries()) {
    const [, name, rest] = line.match(/^([^\s:]+):(.*)$/s) ?? [];
    if (name) (headers[name] ??= []).push(rest.trim());
    else if (line.trim()) return { problem: `Line ${i + 1} is not “Name: value”.` };
  }
  return { encode: () => headers };
}
