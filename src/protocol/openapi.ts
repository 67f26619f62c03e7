import { API_PATH, API_VERSION } from '../contract/address.js';
import type { Catalog } from '../contract/object-ref.js';
import { subresourcesOf } from './discovery.js';

const GROUP_PATH = `/openapi/v3${API_PATH}`;
const PATHS = ['/openapi/v2', '/openapi/v3', GROUP_PATH];

/** Which of the documents a request target asks for, if any. */
export function openApiPathIn(target: string): string | undefined {
  return target.startsWith('/openapi/') ? PATHS.find((path) => path === target.split('?', 1)[0]) : undefined;
}

/** What an API server asks of an aggregated API, by path. A workload's answers have no schema that the gateway knows. */
export function openApiDocuments(catalog: Catalog): Map<string | undefined, string> {
  const info = { title: 'Sluice', version: API_VERSION };
  const documents = [
    { swagger: '2.0', info, paths: pathsOf(catalog, { type: 'string' }) },
    { paths: { [API_PATH.slice(1)]: { serverRelativeURL: GROUP_PATH } } },
    { openapi: '3.0.0', info, paths: pathsOf(catalog, { schema: { type: 'string' } }) },
  ];
  return new Map(PATHS.map((path, index) => [path, JSON.stringify(documents[index])]));
}

/** `text` is how that version of OpenAPI says that a parameter is a string. */
function pathsOf(catalog: Catalog, text: object): object {
  const operation = { responses: { default: { description: "The workload's answer, or a Status." } } };
  return Object.fromEntries(
    subresourcesOf(catalog).map(({ name, namespaced }) => {
      const path = `${API_PATH}${namespaced ? '/namespaces/{namespace}' : ''}/${name.replace('/', '/{name}/')}`;
      const names = namespaced ? ['namespace', 'name'] : ['name'];
      const parameters = names.map((name) => ({ name, in: 'path', required: true, ...text }));
      return [path, { parameters, get: operation, post: operation }];
    }),
  );
}
