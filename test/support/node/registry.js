// As much of an OCI registry as containerd needs to pull.
import { once } from 'node:events';
import { createReadStream, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { pipeline } from 'node:stream';
import { sha256 } from './cache.js';
import { configOf } from './images.js';

const OCI = 'application/vnd.oci.image';

/** The host, repository and tag that containerd takes an image's name to mean. */
function parseName(name) {
  const [, host = 'docker.io', path, tag = 'latest'] = /^(?:([^/]+\.[^/]+)\/)?([^:]+)(?::(.+))?$/.exec(name);
  return { host, repository: host === 'docker.io' && !path.includes('/') ? `library/${path}` : path, tag };
}

/** Serves `images` by their names. Gives its URL, and the hosts in those names, for which it must stand. */
export async function startRegistry(images, address) {
  const blobs = new Map();
  const tags = new Map();

  function add(mediaType, digest, size, open) {
    blobs.set(digest, { mediaType, digest, size, open });
    return { mediaType, digest, size };
  }
  function addJson(mediaType, value) {
    const bytes = Buffer.from(JSON.stringify(value));
    return add(mediaType, `sha256:${sha256(bytes)}`, bytes.length, () => [bytes]);
  }

  for (const [name, image] of Object.entries(images)) {
    const { digest } = addJson(`${OCI}.manifest.v1+json`, {
      schemaVersion: 2,
      mediaType: `${OCI}.manifest.v1+json`,
      config: addJson(`${OCI}.config.v1+json`, configOf(image)),
      layers: image.layers.map(({ path, digest }) =>
        add(`${OCI}.layer.v1.tar`, digest, statSync(path).size, () => createReadStream(path)),
      ),
    });
    const { repository, tag } = parseName(name);
    tags.set(`/v2/${repository}/manifests/${tag}`, digest);
  }

  const server = createServer((request, response) => {
    const [path] = request.url.split('?');
    const blob = blobs.get(tags.get(path) ?? path.split('/').at(-1));
    if (!blob) return response.writeHead(404).end();
    const { mediaType, size, digest, open } = blob;
    response.writeHead(200, {
      'Content-Type': mediaType,
      'Content-Length': size,
      'Docker-Content-Digest': digest,
    });
    pipeline(request.method === 'HEAD' ? [] : open(), response, () => {});
  });
  await once(server.listen(0, address), 'listening');
  return {
    url: `http://${address}:${server.address().port}`,
    hosts: Object.keys(images).map((name) => parseName(name).host),
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
}
