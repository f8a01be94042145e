/** The one edit to the OpenChamber web server, for those who prefer that to register.mjs. */
import { SERVER_MODULES, dockerPlaceFactory, unsupported } from './adapter/seat.mjs';

/** @typedef {Omit<import('./place.mjs').Place, 'id' | 'machine'> & {id: string, machine: string | null}} SeatedPlace */

/**
 * Gives the exports of the server's `places/docker.js`, with a `createDockerPlace` that makes a
 * spacerun place. Rejects if the server's modules are not as expected.
 *
 * @param {string | URL} hostUrl of the server's `lib/spaces/host.js`
 * @param {Partial<import('./place.mjs').PlaceOptions>} [options] these win over the server's
 * @returns {Promise<Record<string, any> & {createDockerPlace: (given: any) => SeatedPlace}>}
 */
export async function spacerunForDocker(hostUrl, options) {
  /** @type {Record<string, any>} */
  const modules = {};
  for (const [name, path] of Object.entries(SERVER_MODULES)) {
    modules[name] = await import(new URL(path, hostUrl).href).catch((error) => {
      throw unsupported(`${path} does not load: ${error.message}`);
    });
  }
  return { ...modules.docker, createDockerPlace: dockerPlaceFactory(modules, options) };
}
