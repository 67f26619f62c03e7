import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { isRead } from '../../contract/permission.js';
import { Refusal } from '../../contract/refusal.js';
import { FILES_RIGHT_HEADER, FILES_VERSION_HEADER } from '../../protocol/files.js';
import { makeDirectory, makeLink, move, remove, setAttributes } from './changes.js';
import { about } from './problems.js';
import { Reads } from './reads.js';
import { type FileRequest, parseRequest } from './request.js';
import type { Tree } from './tree.js';
import { Uploads } from './uploads.js';

const METHODS = ['GET', 'HEAD', 'PUT', 'DELETE'];
const HEADERS = new Map([
  [FILES_VERSION_HEADER, '1'],
  // No browser may take a file for a page or a script, and no cache may keep one.
  ['X-Content-Type-Options', 'nosniff'],
  ['Content-Security-Policy', "sandbox; default-src 'none'"],
  ['Cache-Control', 'no-store'],
]);
const NOT_BY_FILES =
  'the agent serves files only through the verb "files", on the port of "sync", and only to a gateway that is new enough to check its right';
const NO_WORKDIR =
  "the working directory is /, where the agent serves no files; set the container's workingDir, or the agent's --workdir, to the app's directory";

/** Serves `/files`. The result ends the uploads that are open. */
export function serveFiles(control: FastifyInstance, tree: Tree): { close(): Promise<void> } {
  const reads = new Reads(tree);
  const uploads = new Uploads(tree);

  async function serve(request: FileRequest, reply: FastifyReply): Promise<unknown> {
    const body = reply.request.raw;
    reply.code(204);
    switch (request.op) {
      case 'read':
        return reads.send(request, reply);
      case 'stat':
        reply.code(200);
        return reads.stat(request);
      case 'write': {
        const { etag, isNew } = await uploads.write(request, body);
        return void reply.code(isNew ? 201 : 204).header('ETag', etag);
      }
      case 'append':
        return uploads.append(request, body);
      case 'cancel':
        return uploads.cancel(request.upload);
      case 'mkdir':
        return void reply.code((await makeDirectory(tree, request)) ? 201 : 204);
      case 'attributes':
        return setAttributes(tree, request);
      case 'rename':
        return move(tree, request);
      case 'symlink':
        return makeLink(tree, request);
      case 'remove':
        return remove(tree, request);
    }
  }

  async function admit({ method, headers }: FastifyRequest, reply: FastifyReply): Promise<void> {
    reply.raw.setHeaders(HEADERS);
    if (headers[FILES_RIGHT_HEADER] !== (isRead(method, undefined) ? 'read' : 'write'))
      throw new Refusal(403, 'authorize', NOT_BY_FILES);
    if (tree.root === '/') throw new Refusal(409, 'resolve', NO_WORKDIR);
    if (!METHODS.includes(method)) {
      reply.header('Allow', METHODS.join(', '));
      throw new Refusal(405, 'method', `files take ${METHODS.join(', ')}`);
    }
    // A file's type is no concern of the agent, and Fastify would refuse one that is malformed.
    delete headers['content-type'];
  }

  control.register(async (files) => {
    // A body is streamed by the route that wants it.
    files.removeAllContentTypeParsers();
    files.addContentTypeParser('*', (_request, _body, done) => done(null));
    files.addHook('onRequest', admit);
    for (const route of ['/files', '/files/*'])
      files.all(route, async ({ method, url, headers }, reply) => {
        const request = parseRequest(method, url, headers);
        const answer = await about(request.path, () => serve(request, reply));
        return reply.sent ? reply : reply.send(answer);
      });
  });
  return uploads;
}
