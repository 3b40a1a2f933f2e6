// Makes one zip of several files, without compressing them. The format is PKWARE's APPNOTE, section 4.3.

const [VERSION, NAMES_ARE_UTF8, FIRST_DATE] = [20, 0x800, 0x21];

const REMAINDERS = Uint32Array.from({ length: 256 }, (_, byte) => {
  for (let bit = 0; bit < 8; bit++) byte = (byte >>> 1) ^ (byte & 1 ? 0xedb88320 : 0);
  return byte;
});

/** It reads piece by piece, so the page stays alive meanwhile. */
async function crc32(file) {
  let crc = ~0;
  for (let reader = file.stream().getReader(), piece; (piece = (await reader.read()).value); ) {
    for (let index = 0; index < piece.length; index++) crc = (crc >>> 8) ^ REMAINDERS[(crc ^ piece[index]) & 0xff];
  }
  return ~crc;
}

const two = (number) => [number & 0xff, (number >>> 8) & 0xff];
const four = (number) => [...two(number), ...two(number >>> 16)];
const bytes = (...fields) => Uint8Array.from(fields.flat(2));

/** `entries` are { path, file }. The same ones always make the same bytes. */
export async function zipOf(entries, name) {
  const [body, index] = [[], []];
  let offset = 0;
  for (const { path, file } of entries) {
    const spelt = [...new TextEncoder().encode(path)];
    const sizes = [await crc32(file), file.size, file.size].flatMap(four);
    const about = [[VERSION, NAMES_ARE_UTF8, 0, 0, FIRST_DATE].flatMap(two), sizes, two(spelt.length), two(0)];
    const header = bytes(four(0x04034b50), about, spelt);
    index.push(bytes(four(0x02014b50), two(VERSION), about, [0, 0, 0].map(two), four(0), four(offset), spelt));
    body.push(header, file);
    offset += header.length + file.size;
  }
  const counts = [0, 0, entries.length, entries.length].map(two);
  const end = bytes(four(0x06054b50), counts, four(new Blob(index).size), four(offset), two(0));
  return new File([...body, ...index, end], name);
}
