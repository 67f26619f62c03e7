import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { finishConfig } from '../../../dist/gateway/config.js';
import { Manifests } from '../../../dist/sources/files/manifests.js';
import { service, template } from '../../support/gateway/manifests.js';

describe('manifests', () => {
  const web = service('web', 'ns');
  function read(file, text) {
    const manifests = new Manifests(finishConfig({}).catalog);
    manifests.addFile(file, text);
    return manifests;
  }

  test.each([
    [
      'a.yaml',
      `---\n# nothing\n---\n${stringify(template())}---\n${stringify(web)}---\n`.replaceAll('\n', '\r\n'),
    ],
    ['a.yaml', `# saved with CR\n${stringify(web)}`.replaceAll('\n', '\r')],
    ['a.yaml', stringify({ apiVersion: 'v1', kind: 'list', items: [web, web] })],
    ['a.yaml', stringify({ kind: 'List', items: [web, { apiVersion: 'apps/v1', kind: 'Deployment' }] })],
    [
      'a.JSON',
      JSON.stringify({ apiVersion: 'v1', kind: 'ServiceList', items: [{ ...web, kind: undefined }] }),
    ],
  ])('are found in %s', (file, text) => expect(read(file, text).find('services', 'ns', 'web')).toEqual(web));

  test.each([
    [
      'a.yaml',
      `${stringify(web)}---\n${stringify({ ...web, spec: {} })}`,
      /document 2: Service "web" is already defined in a.yaml: document 1/,
    ],
    [
      'a.yaml',
      'apiVersion: v1\nkind: Service\nmetadata: { name: 7 }',
      /document 1: metadata.name: must be a string/,
    ],
    ['a.yaml', stringify(service('Web', 'ns')), /metadata.name: is not a valid Kubernetes name/],
    ['a.yaml', 'apiVersion: v1', /a.yaml: document 1: kind: is required/],
    ['a.json', '{"token": hunter2}', /^a.json: is not valid JSON [^"]*$/],
  ])('name the fault in %s', (file, text, message) => expect(() => read(file, text)).toThrow(message));
});

describe('YAML', () => {
  const web = stringify(service('web', 'ns'));
  const repeats = '{ apiVersion: v1, kind: ConfigMap, data: { a: x, a: y } }';
  const levels = (line) =>
    Array.from({ length: 30 }, (_, n) => `l${n + 1}: &l${n + 1} ${line(`*l${n}`)}\n`).join('');
  function find(text) {
    const manifests = new Manifests(finishConfig({}).catalog);
    manifests.addFile('a.yaml', text);
    return manifests.find('services', 'ns', 'web');
  }

  test.each([
    ['a duplicate key in an unrelated object', `${repeats}\n---\n${web}`],
    ['the same in a List', `kind: List\nitems:\n- ${repeats}\n- ${JSON.stringify(service('web', 'ns'))}`],
    ['one anchor used 120 times', `${web}a: &a { b: c }\nuses: [${Array(120).fill('*a')}]`],
  ])('is read with %s', (_name, text) => expect(find(text)).toBeDefined());

  test.each([
    ['a duplicate key in an object that is read', `${web}spec: {}`, /line \d+: Map keys must be unique/],
    ['a missing "---" before an unrelated object', `${web}apiVersion: v1\nkind: ConfigMap`, /must be unique/],
    [
      'aliases that double 30 times',
      `l0: &l0 x\n${levels((alias) => `[${alias}, ${alias}]`)}`,
      /expand to over/,
    ],
    [
      'merges that double 30 times',
      `l0: &l0 { a: b }\n${levels((alias) => `{ <<: [${alias}, ${alias}] }`)}`,
      /expand to over/,
    ],
    ['a no-break space', web.replace(': ', ':\u00a0'), /line 1: has a no-break space/],
    ['a code fence', `\`\`\`yaml\n${web}\`\`\`\n`, /line 1: is a Markdown code fence/],
    ['an alias inside its own anchor', 'a: &a [*a]', /expand to over/],
    [
      'a secret that looks like an alias, without quoting it',
      'token: *hunter2',
      /^a.yaml: line 1: (?!.*hunter2)/,
    ],
  ])('is refused with %s', (_name, text, message) => expect(() => find(text)).toThrow(message));
});
