/** Node's module hooks, which put a module of ours in front of the server's Docker place. */
import { SERVER_MODULES, unsupported } from './seat.mjs';

const DOCKER_PLACE = /\/spaces\/places\/docker\.[jt]s$/;
const DEFINES_FACTORY = /\bfunction createDockerPlace\s*\(/;
/** Under this query the server's own module loads as it is. */
const ORIGINAL = '?original';

/**
 * All of the original's exports, but for the factory. The imports are static, so that a cycle
 * among the server's modules cannot leave one waiting for itself.
 * @param {string} url
 */
function frontOf(url) {
  const original = JSON.stringify(url + ORIGINAL);
  const imports = Object.entries(SERVER_MODULES).map(([name, path]) => (
    `import * as ${name} from ${name === 'docker' ? original : JSON.stringify(`../${path}`)};`));
  return `${imports.join('\n')}
    import { dockerPlaceFactory } from ${JSON.stringify(new URL('seat.mjs', import.meta.url))};
    export * from ${original};
    export const takenBySpacerun = true;
    export const createDockerPlace = dockerPlaceFactory({ ${Object.keys(SERVER_MODULES)} });`;
}

/** @type {import('node:module').LoadHook} */
export async function load(url, context, nextLoad) {
  if (DOCKER_PLACE.test(url)) return { format: 'module', source: frontOf(url), shortCircuit: true };
  const loaded = await nextLoad(url, context);
  // A factory that has moved, or was bundled, would otherwise go on with Docker.
  if (loaded.format?.startsWith('module') && !url.endsWith(ORIGINAL)
    && DEFINES_FACTORY.test(Buffer.from(/** @type {any} */ (loaded.source)).toString())) {
    throw unsupported(`createDockerPlace is in ${url}, and not in lib/spaces/places/docker.js`);
  }
  return loaded;
}
