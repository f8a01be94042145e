/**
 * Turns the arguments of the server's Docker place into a spacerun place. The image, the tools,
 * the environment and the main command all come from the server's own modules, so they follow its version.
 */
import { createSpacerunPlace } from '../place.mjs';
import { DATA, SERVER_PORT, TOOLS } from './inside.mjs';

/** @import { PlaceOptions, Tools } from '../place.mjs' */
/** @import { SeatedPlace } from '../openchamber.mjs' */
/** @typedef {Record<string, any>} Modules the namespaces of SERVER_MODULES, under the same keys */

/** From the server's lib/spaces/. Its TypeScript sources are imported under these names too. */
export const SERVER_MODULES = {
  docker: './places/docker.js',
  errors: './errors.js',
  hardening: './hardening.js',
  layout: './layout.js',
  tools: './tools.js',
  filler: './tools-filler.js',
};

/** @type {[keyof SERVER_MODULES, string, string][]} */
const NEEDED_EXPORTS = [
  ['docker', 'createDockerPlace', 'function'],
  ['docker', 'SPACE_BASE_IMAGE', 'string'],
  ['errors', 'SpaceError', 'function'],
  ['hardening', 'buildToolsFillRunArgs', 'function'],
  ['layout', 'SPACE_ENVIRONMENT', 'object'],
  ['layout', 'SPACE_SERVER_COMMAND', 'object'],
  ['tools', 'toolsContentKey', 'function'],
  ['filler', 'buildFillInput', 'function'],
];

/** What a space of ours cannot have otherwise. Older servers lack some of these. */
const FIXED_LAYOUT = {
  SPACE_USER: '1000:1000',
  SPACE_HOME: '/home/space',
  SPACE_TOKEN_PATH: `${DATA}/token`,
  SPACE_SERVER_PORT: Number(SERVER_PORT),
  SPACE_IDLE_EXIT_CODE: 75,
  TOOLS_MOUNT_PATH: TOOLS,
  TOOLS_PLUGIN_PATH: `${TOOLS}/node_modules/@opencode/plugin`,
  GATEKEEPER_ALIAS: 'gatekeeper',
  GATEKEEPER_CORRIDOR_PORT: 3128,
  GATEKEEPER_WINDOW_PORT: 8080,
  GATEKEEPER_CONTROL_PORT: 9099,
};

/** The server's filler reads its input on stdin, and a fill of ours takes only files. */
const FILL_INPUT = '.fill-input';
const FEED_SCRIPT = `exec <${FILL_INPUT} && rm ${FILL_INPUT} && exec "$@"`;

/** @type {(reason: string) => Error} */
export const unsupported = (reason) => Object.assign(
  new Error(`spacerun cannot take Docker's place in this OpenChamber server: ${reason}. `
    + 'Upgrade spacerun, or install a version of the server that its manual names.'),
  { code: 'server_unsupported' });

/** @param {Modules} modules */
function checkModules(modules) {
  for (const [module, name, type] of NEEDED_EXPORTS) {
    if (!modules[module][name] || typeof modules[module][name] !== type) {
      throw unsupported(`${SERVER_MODULES[module]} exports no ${type} ${name}`);
    }
  }
  for (const [name, ours] of Object.entries(FIXED_LAYOUT)) {
    const theirs = modules.layout[name] ?? ours;
    if (theirs !== ours) throw unsupported(`its ${name} is ${theirs}, and a space has ${ours}`);
  }
}

/**
 * What `docker run` would run in the image.
 * @type {(modules: Modules) => string[]}
 */
function fillerCommand({ docker, hardening }) {
  const image = docker.SPACE_BASE_IMAGE;
  const words = hardening.buildToolsFillRunArgs(
    { containerName: 'fill', labelArguments: [], toolsVolume: 'tools', image });
  const at = Array.isArray(words) ? words.indexOf(image) : -1;
  if (at < 0 || at === words.length - 1) {
    throw unsupported('buildToolsFillRunArgs gives no command after the image');
  }
  return words.slice(at + 1);
}

/** @type {(modules: Modules, source: any, image: string | null, filler: string[]) => Tools} */
function toolsOf(modules, source, image, filler) {
  const key = modules.tools.toolsContentKey(source, image);
  const { description, packageJson, files } = source;
  return {
    key,
    description,
    files: () => ({ [FILL_INPUT]: modules.filler.buildFillInput({ key, packageJson, files }) }),
    command: ['/bin/sh', '-c', FEED_SCRIPT, 'sh', ...filler],
  };
}

/** @returns {Partial<PlaceOptions>} */
export const optionsFromEnvironment = () => ({
  spacerunPath: process.env.SPACERUN_PROGRAM || undefined,
  allowBasic: process.env.SPACERUN_ALLOW_BASIC === '1',
});

/** @type {(modules: Modules, options?: Partial<PlaceOptions>) => (given: any) => SeatedPlace} */
export function dockerPlaceFactory(modules, options = {}) {
  checkModules(modules);
  const filler = fillerCommand(modules);
  const { docker, errors, layout } = modules;
  const { image = docker.SPACE_BASE_IMAGE } = options;
  return ({ owner, toolsSource, dockerHost, id } = {}) => {
    if (!owner || !toolsSource) throw unsupported('createDockerPlace got no owner or no toolsSource');
    const place = createSpacerunPlace({
      owner,
      SpaceError: errors.SpaceError,
      retiredImages: docker.RETIRED_SPACE_BASE_IMAGES,
      tools: toolsOf(modules, toolsSource, image, filler),
      command: layout.SPACE_SERVER_COMMAND,
      ...optionsFromEnvironment(),
      ...options,
      image,
      env: { ...layout.SPACE_ENVIRONMENT, ...options.env },
      ...dockerHost && { host: dockerHost },
    });
    // The server's routes and page find the other machine by the id that they gave it.
    return dockerHost ? { ...place, id, machine: dockerHost.replace(/^ssh:\/\//, '') } : place;
  };
}
