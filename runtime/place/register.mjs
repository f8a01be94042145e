/**
 * `NODE_OPTIONS=--import=…/register.mjs openchamber serve` runs an unmodified OpenChamber server on
 * spacerun. Every Node program that the server starts inherits the option, and must not notice.
 */
import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { register } from 'node:module';
import { pathToFileURL } from 'node:url';

import { parseJson } from './adapter/common.mjs';
import { SERVER_MODULES, optionsFromEnvironment, unsupported } from './adapter/seat.mjs';
import { createSpacerunPlace } from './place.mjs';

/**
 * The server's lib/spaces/, if this process runs one of its programs.
 * @returns {URL | undefined}
 */
function spacesFolder() {
  if (!existsSync(process.argv[1] ?? '')) return undefined;
  let folder = new URL('.', pathToFileURL(realpathSync(process.argv[1])));
  for (; folder.pathname !== '/'; folder = new URL('..', folder)) {
    const file = new URL('package.json', folder);
    const manifest = existsSync(file) ? parseJson(readFileSync(file, 'utf8')) : undefined;
    if (manifest?.name === '@openchamber/web') return new URL('lib/spaces/', new URL(manifest.main, folder));
    if (manifest?.name) break;
  }
  return undefined;
}

/**
 * The server builds its place only once spaces are switched on, which is too late to say no.
 * @param {URL} spaces
 */
async function checkServer(spaces) {
  const host = ['host.js', 'host.ts'].map((name) => new URL(name, spaces)).find(existsSync);
  if (!host) throw unsupported(`there is no host.js in ${spaces.pathname}`);
  const source = readFileSync(host, 'utf8');
  if (!source.includes(SERVER_MODULES.docker) || !source.includes('createDockerPlace(')) {
    throw unsupported(`${host.pathname} does not call createDockerPlace of ${SERVER_MODULES.docker}`);
  }
  const docker = await import(new URL(SERVER_MODULES.docker, spaces).href).catch((error) => {
    throw error.code === 'server_unsupported' ? error : unsupported(error.message);
  });
  if (!docker.takenBySpacerun) throw unsupported("its runtime ignores Node's module hooks");
}

/** `spacerun openchamber` starts the server only after this answer, and shows what goes to stderr. */
async function answerTrial() {
  class SpaceError extends Error {
    constructor(/** @type {string} */ code, /** @type {string} */ message) {
      super(message);
      this.code = code;
    }
  }
  const found = await createSpacerunPlace({ ...optionsFromEnvironment(), owner: 'default', SpaceError }).check();
  if (!found.available) console.error(found.message);
  console.log('spacerun has the seat');
  process.exit(0);
}

register('./adapter/hooks.mjs', import.meta.url);

const spaces = spacesFolder();
if (spaces) {
  await checkServer(spaces).catch((error) => {
    console.error(error.message);
    process.exit(1);
  });
  // Where it finds Bun, the server starts its daemon with that, and Bun knows nothing of these hooks.
  process.env.BUN_BINARY = '/nonexistent/spacerun-needs-node';
  if (process.env.SPACERUN_TRIAL === '1') await answerTrial();
}
