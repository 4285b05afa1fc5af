// A payload is bytes. These read and write it as text, JSON and hex without changing any.

export const fromBase64 = (text) => Uint8Array.from(atob(text ?? ''), (c) => c.charCodeAt(0));
export const toBase64 = (bytes) => btoa(Array.from(bytes, (b) => String.fromCharCode(b)).join(''));
export const fromText = (text) => new TextEncoder().encode(text);

// toText is null unless the bytes are UTF-8 that a person could read.
export function toText(bytes) {
  try {
    const text = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes);
    return /[\0-\x08\x0e-\x1a]/.test(text) ? null : text;
  } catch {
    return null;
  }
}

// jsonProblem is empty for JSON.
export function jsonProblem(text) {
  try {
    JSON.parse(text);
    return '';
  } catch (error) {
    return error.message;
  }
}

// jsonTokens lays valid JSON out as [kind, text] pairs. It works on the text, since parsing would round a 64-bit id.
export function* jsonTokens(json) {
  let depth = 0;
  const newLine = (level) => `\n${'  '.repeat(Math.min(level, 32))}`;
  for (const [token, string, colon] of json.matchAll(/("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s{}[\],]+/g)) {
    if (colon) yield* [['name', string], ['', ': ']];
    else if (string) yield ['string', string];
    else if (token === '{' || token === '[') yield ['', token + newLine(++depth)];
    else if (token === '}' || token === ']') yield ['', newLine(--depth) + token];
    else yield token === ',' ? ['', token + newLine(depth)] : ['literal', token];
  }
}

export const indentJSON = (json) => Array.from(jsonTokens(json), ([, text]) => text).join('');
export const compactJSON = (json) => Array.from(jsonTokens(json), ([kind, text]) => (kind ? text : text.trim())).join('');

const hex = (n, digits) => n.toString(16).padStart(digits, '0');
const pairs = (bytes) => Array.from(bytes, (b) => hex(b, 2)).join(' ');
const rows = (bytes) => Array.from({ length: Math.ceil(bytes.length / 16) }, (_, i) => bytes.subarray(i * 16, i * 16 + 16));
const printable = (bytes) => String.fromCharCode(...bytes.map((b) => (b >= 32 && b < 127 ? b : 46)));

export const toHex = (bytes) => rows(bytes).map(pairs).join('\n');
export const hexDump = (bytes) => rows(bytes).map((row, i) => `${hex(i * 16, 6)}  ${pairs(row).padEnd(47)}  ${printable(row)}`).join('\n');

// fromHex is null unless the text is pairs of hex digits, spaced in any way.
export function fromHex(text) {
  const digits = text.replace(/\s/g, '');
  if (digits.length % 2 || /[^\da-f]/i.test(digits)) return null;
  return Uint8Array.from(digits.match(/../g) ?? [], (pair) => parseInt(pair, 16));
}

export function download(name, blob) {
  const link = Object.assign(document.createElement('a'), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}
