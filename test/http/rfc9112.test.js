import { once } from 'node:events';
import { createServer } from 'node:net';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { openRaw } from '../support/net/http.js';

const world = useFilesWorld();
const CHUNKED = 'Transfer-Encoding: chunked';
const HELLO = '5\r\nhello\r\n0\r\n\r\n';
const message = (line, fields = [], body = '') => `${[line, ...fields].join('\r\n')}\r\n\r\n${body}`;

/** Rows that hold for both kinds of message: a name, header lines, and what follows the head. */
const CARRY_HELLO = [
  ['5.1: spaces around a value', ['Content-Length: \t5  '], 'hello'],
  ['5.1: no space after the colon', ['content-length:5'], 'hello'],
  ['6.2: a length with leading zeros', ['Content-Length: 005'], 'hello'],
  ['7: a coding in capitals', ['Transfer-Encoding: CHUNKED'], HELLO],
  ['7.1: several chunks, with leading zeros', [CHUNKED], '02\r\nhe\r\n003\r\nllo\r\n000\r\n\r\n'],
  ['7.1.1: chunk extensions', [CHUNKED], '5;a;b=c;d="e;\\""\r\nhello\r\n0;f\r\n\r\n'],
  ['7.1.1: spaces in chunk extensions', [CHUNKED], '2 ; a = b\r\nhe\r\n3\t;c ;d= "e"\r\nllo\r\n0\r\n\r\n'],
  ['7.1.2: trailers', [CHUNKED], '5\r\nhello\r\n0\r\nX-Late: 1\r\n\r\n'],
];
const BAD_HEADS = [
  ['2.2: a bare CR', ['X-A: a\rb']],
  ['2.2: a bare LF', ['X-A: a\nX-B: b']],
  ['2.2: a space before the first header', [' X-A: a']],
  ['5: a line with no colon', ['X-A']],
  ['5: an empty name', [': a']],
  ['5: a name that is not ASCII', ['X-\xe9: a']],
  ['5: a NUL in a value', ['X-A: a\0b']],
  ['5.1: a space in a name', ['X A : a']],
  ['5.2: a folded line', ['X-A: a', '\tb']],
  ['6.1: chunked twice', [CHUNKED, CHUNKED], HELLO],
  ['6.1: an unknown coding', ['Transfer-Encoding: x'], HELLO],
  ['6.3: chunked, but not last', ['Transfer-Encoding: chunked, gzip'], HELLO],
  ['6.3: lengths that differ', ['Content-Length: 5', 'Content-Length: 4'], 'hello'],
  ...['', '+5', '-5', '0x5', '5.0', '5 5', '9'.repeat(20)].map((length) => [
    `6.3: a length of "${length}"`,
    [`Content-Length: ${length}`],
    'hello',
  ]),
  ['11.2: a length and chunks', ['Content-Length: 5', CHUNKED], HELLO],
  ['11.2: chunks, and a length with a space before its colon', ['Content-Length : 5', CHUNKED], HELLO],
  ['11.2: a coding after a no-break space', ['Transfer-Encoding: \xa0chunked'], HELLO],
];
const BAD_CHUNKS = [
  ['7.1: no size', '\r\nhello\r\n0\r\n\r\n'],
  ['7.1: a size with a prefix', `0x${HELLO}`],
  ['7.1: a size that overflows', `1${'0'.repeat(16)}${HELLO}`],
  ['7.1: a size that ends in a bare LF', '5\nhello\r\n0\r\n\r\n'],
  ['7.1: a space after a size, and no extension', '5 \r\nhello\r\n0\r\n\r\n'],
  ['7.1: a space inside a size', '0 5\r\nhello\r\n0\r\n\r\n'],
  ['7.1: more data than its size', '4\r\nhello\r\n0\r\n\r\n'],
  ['7.1.1: a bare LF in an extension', '5;a="\n"\r\nhello\r\n0\r\n\r\n'],
  ['7.1.1: an extension over the limit', `5;${'a'.repeat(9000)}\r\nhello\r\n0\r\n\r\n`],
  ['7.1.2: a length as a trailer', '5\r\nhello\r\n0\r\nContent-Length: 1\r\n\r\n'],
];

describe('a request', () => {
  let app;
  beforeAll(async () => {
    app = await world.add();
  });

  const post = (fields, body, line = 'POST PATH HTTP/1.1') =>
    message(line, [...fields, 'Host: a', 'REST'], body);
  const withLine = (line) => post(['Content-Length: 5'], 'hello', line);
  async function ask(text) {
    app.workload.requests.length = 0;
    const socket = await openRaw(world.gateway.port);
    const rest = `Authorization: Bearer ${world.tokens.owner}\r\nConnection: close`;
    socket.write(text.replace('REST', rest).replace('PATH', app.at('/api')), 'latin1');
    await socket.ended;
    return socket.received;
  }

  test.each([
    ...CARRY_HELLO.map(([name, fields, body]) => [name, post(fields, body)]),
    ['2.2: an empty line first', withLine('\r\nPOST PATH HTTP/1.1')],
    ['2.2: two empty lines first', withLine('\r\n\r\nPOST PATH HTTP/1.1')],
    ['2.3: HTTP/1.0', withLine('POST PATH HTTP/1.0')],
    ['2.3: a later minor version', post([CHUNKED], HELLO, 'POST PATH HTTP/1.2')],
    ['3: a line of 8000 bytes', withLine(`POST PATH?${'a'.repeat(8000)} HTTP/1.1`)],
    ['3.2.2: a whole URL', withLine('POST http://bPATH HTTP/1.1')],
    ['6: a GET with a body', withLine('GET PATH HTTP/1.1')],
  ])('is relayed, section %s', async (_name, text) => {
    expect(await ask(text)).toMatch(/^HTTP\/1.1 200 .*"length":5,/s);
    expect(app.workload.requests.map(({ headers }) => headers['x-late'])).toEqual([undefined]);
  });

  test('has no body if it states none, section 6.3', async () => {
    expect(await ask(post([], 'hello'))).toMatch('"length":0,');
  });

  test.each([
    ...BAD_HEADS.map(([name, fields, body]) => [name, post(fields, body)]),
    ['2.2: many empty lines first', withLine(`${'\r\n'.repeat(20)}POST PATH HTTP/1.1`)],
    ['2.3: a version in lowercase', withLine('POST PATH http/1.1')],
    ['2.3: another major version', withLine('POST PATH HTTP/2.0')],
    ['3: no version', withLine('POST PATH')],
    ['3: a tab between the parts', withLine('POST\tPATH HTTP/1.1')],
    ['3.2: a space in the target', withLine('POST PATH/a b HTTP/1.1')],
    ['3.2: raw UTF-8 in the target', withLine('POST PATH/\xc3\xa9 HTTP/1.1')],
    ['3.2: no Host', post([]).replace('Host: a\r\n', '')],
    ['3.2: two Hosts', post(['Host: a'])],
    ['3.2.1: a relative path', withLine('POST aPATH HTTP/1.1')],
    ['3.2.2: a URL with no host', withLine('POST http://PATH HTTP/1.1')],
    ['3.2.3: a host and port without CONNECT', withLine('POST a:80 HTTP/1.1')],
    ['5.1: a space before the colon', post(['X-A : a'])],
    ['6.1: chunks on HTTP/1.0', post([CHUNKED], HELLO, 'POST PATH HTTP/1.0')],
  ])('is a 400 and reaches no workload, section %s', async (_name, text) => {
    expect(await ask(text)).toMatch(/^HTTP\/1.1 400 .*Sluice-Error: parse/s);
    expect(app.workload.requests).toEqual([]);
  });

  test.each([
    [414, '3: a target that is too long', withLine(`POST PATH?${'a'.repeat(66_000)} HTTP/1.1`)],
    [501, '3: an unknown method', withLine('BREW PATH HTTP/1.1')],
    [501, '3.1: a method in lowercase', withLine('post PATH HTTP/1.1')],
    [501, '6.1: an unknown coding under chunked', post(['Transfer-Encoding: gzip, chunked'], HELLO)],
  ])('is a %i and reaches no workload, section %s', async (status, _name, text) => {
    expect(await ask(text)).toMatch(new RegExp(`^HTTP/1.1 ${status} .*Sluice-Error: parse`, 's'));
    expect(app.workload.requests).toEqual([]);
  });

  test.each(BAD_CHUNKS)('is a 400 and never whole at the workload, section %s', async (_name, body) => {
    expect(await ask(post([CHUNKED], body))).toMatch(/^HTTP\/1.1 400 /);
    expect(app.workload.requests.filter(({ complete }) => complete)).toEqual([]);
  });

  test('cannot split a head with an encoded line end, section 11.1', async () => {
    await ask(withLine('POST PATH?a%0d%0aX-A:%20b HTTP/1.1'));
    const [{ url, headers }] = app.workload.requests;
    expect([url, headers['x-a']]).toEqual(['/v1?a%0d%0aX-A:%20b', undefined]);
  });
});

describe('an answer', () => {
  let app;
  let next;
  const server = createServer((socket) =>
    socket.on('error', () => {}).once('data', () => socket.end(next, 'latin1')),
  );
  beforeAll(async () => {
    app = await world.add();
    await app.workload.stop();
    await once(server.listen(app.workload.port, app.workload.host), 'listening');
  });
  afterAll(() => server.close());

  const ok = (fields, body) => message('HTTP/1.1 200 OK', fields, body);
  const withLine = (line) => message(line, ['Content-Length: 5'], 'hello');
  function relay(text, method = 'GET') {
    next = text;
    return world.send(app.at('/proxy'), { method });
  }

  test.each([
    ...CARRY_HELLO.map(([name, fields, body]) => [name, ok(fields, body)]),
    ['2.2: an empty line first', withLine('\r\nHTTP/1.1 200 OK')],
    ['2.3: HTTP/1.0', withLine('HTTP/1.0 200 OK')],
    ['2.3: a later minor version', withLine('HTTP/1.2 200 OK')],
    ['4: an empty reason', withLine('HTTP/1.1 200 ')],
    ['4: no reason', withLine('HTTP/1.1 200')],
    ['4: a reason that is not ASCII', withLine('HTTP/1.1 200 caf\xe9')],
    ['6.1: chunks on HTTP/1.0, before a close', message('HTTP/1.0 200 OK', [CHUNKED], HELLO)],
    ['6.3: after an interim one', message('HTTP/1.1 103 Early Hints') + withLine('HTTP/1.1 200 OK')],
    ['6.3: a body that ends at the close', ok([], 'hello')],
    ['11.1: with a second one behind it', withLine('HTTP/1.1 200 OK') + withLine('HTTP/1.1 404 No')],
  ])('is relayed, section %s', async (_name, text) => {
    const { status, text: body, headers } = await relay(text);
    expect([status, body, headers['x-late']]).toEqual([200, 'hello', undefined]);
  });

  test('loses the spaces before a colon, section 5.1', async () => {
    const { text, headers } = await relay(ok(['X-A \t: b : c', 'Content-Length : 5'], 'hello, and more'));
    expect([text, headers['x-a']]).toEqual(['hello', 'b : c']);
  });

  test.each([
    ['to a HEAD', 200, 'HEAD'],
    ['of 204', 204, 'GET'],
    ['of 304', 304, 'GET'],
  ])('%s has no body whatever it states, section 6.3', async (_name, status, method) => {
    expect(await relay(withLine(`HTTP/1.1 ${status} A`), method)).toMatchObject({ status, text: '' });
  });

  test.each([
    ...BAD_HEADS.map(([name, fields, body]) => [name, ok(fields, body)]),
    ['2.3: another major version', withLine('HTTP/2.0 200 OK')],
    ['4: a status of two digits', withLine('HTTP/1.1 20 OK')],
    ['4: a status of four digits', withLine('HTTP/1.1 2000 OK')],
    [
      '6.1: chunks on HTTP/1.0, kept alive',
      message('HTTP/1.0 200 OK', [CHUNKED, 'Connection: keep-alive'], HELLO),
    ],
    ['7.2: a coding that was not asked for', ok(['Transfer-Encoding: gzip, chunked'], HELLO)],
    ['11.1: a bare LF in the reason', withLine('HTTP/1.1 200 OK\nX-A: a')],
  ])('is a 502, section %s', async (_name, text) => {
    expect((await relay(text)).status).toBe(502);
  });

  test.each([
    ...BAD_CHUNKS.map(([name, body]) => [name, ok([CHUNKED], body)]),
    ['6.3: less than its length', ok(['Content-Length: 6'], 'hello')],
    ['7.1: no last chunk', ok([CHUNKED], '5\r\nhello\r\n')],
  ])('never looks whole to the caller, section %s', async (_name, text) => {
    const outcome = await relay(text).then(
      ({ status }) => status,
      ({ code }) => code,
    );
    expect([502, 'ECONNRESET']).toContain(outcome);
  });
});
