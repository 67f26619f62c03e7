import type { Catalog } from '../../contract/object-ref.js';
import { discoveryDocument } from '../../protocol/discovery.js';
import { openApiDocuments, openApiPathIn } from '../../protocol/openapi.js';
import type { Handler } from './handler.js';

export function discoveryHandler(catalog: Catalog): Handler<'discovery'> {
  const document = discoveryDocument(catalog);
  const openApi = openApiDocuments(catalog);
  return {
    classify(call) {
      call.type = 'discovery';
    },
    serve: (call) => call.respondJson(200, openApi.get(openApiPathIn(call.head.target)) ?? document),
  };
}
