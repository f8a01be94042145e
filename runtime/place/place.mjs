/**
 * spacerun as a place of the OpenChamber web server. docs/guide/web-server.md is the manual.
 *
 * It has no dependencies, because it is installed beside the program and imported by path. It keeps
 * no state that must outlive the process. This file has the types and the factory, and adapter/ the work.
 */
import { Cli } from './adapter/cli.mjs';
import { matches } from './adapter/common.mjs';
import { Spaces } from './adapter/spaces.mjs';
import { Supplies } from './adapter/supplies.mjs';

/**
 * @typedef {new (code: string, message: string, details?: any) => Error} SpaceErrorClass
 *
 * @typedef {object} Tools
 * @property {string} key 16 lower-case hex digits that change whenever the content should
 * @property {string} description
 * @property {ToolsFiles | (() => ToolsFiles | Promise<ToolsFiles>)} [files] put into the volume first
 * @property {string[]} command fills the volume, which is its working folder
 * @property {string[]} [allow] the names that it may reach; by default any public one
 *
 * @typedef {string | Uint8Array} Content
 * @typedef {Record<string, Content> | {name: string, content?: Content, bytes?: Content}[]} ToolsFiles
 *
 * @typedef {object} PlaceOptions
 * @property {string} owner the installation's id
 * @property {SpaceErrorClass} SpaceError the host's error class
 * @property {string} [spacerunPath] by default `spacerun`, found through PATH
 * @property {string | null} [image] by default the system folders of the machine
 * @property {string[]} [retiredImages] earlier images, which clean-up may remove
 * @property {Tools | null} [tools]
 * @property {string[]} [command] the main process; by default the OpenChamber server
 * @property {Record<string, string>} [env] more variables for every space
 * @property {boolean} [allowBasic] go on without the memory limit where it cannot be enforced
 * @property {string | null} [host] `ssh://[USER@]MACHINE[:PORT]`, to keep the spaces there
 * @property {number} [readyTimeoutMs] how long the server inside may take; by default 120000
 *
 * @typedef {object} SpaceSpec
 * @property {string} id
 * @property {string} name
 * @property {string} project
 * @property {string} created
 * @property {number} memoryBytes
 * @property {string | null} [purpose] only `general`
 *
 * @typedef {object} CreateOptions
 * @property {(step: 'downloading_image' | 'preparing_tools' | 'creating') => void} [onStep]
 * @property {string | null} [startConfig]
 * @property {unknown} [activation] a passkey for a root space, which is refused
 *
 * @typedef {Pick<CreateOptions, 'activation'>} StartOptions
 *
 * @typedef {object} ExecOptions
 * @property {'space' | 'gatekeeper'} [target]
 * @property {Content} [stdin]
 * @property {number} [timeoutMs]
 * @property {number} [maxOutputBytes]
 * @property {number | boolean} [keepTail] bytes for each stream; `true` means maxOutputBytes
 * @property {boolean} [killTree]
 *
 * @typedef {{code: number, stdout: string, stderr: string}} ExecResult
 * @typedef {{kind: string, name: string}} Part
 * @typedef {{removed: Part[], failed: (Part & {message: string})[]}} Removal
 * @typedef {{code: string, message: string}} Failure
 * @typedef {{available: true, version: string, os: string, arch: string, hostIsolation: boolean}
 *     | ({available: false} & Failure)} Availability
 *
 * @typedef {object} ListedSpace
 * @property {string} id
 * @property {string} name
 * @property {string} project
 * @property {string} created
 * @property {'running' | 'exited' | 'missing'} state
 * @property {boolean} stoppedIdle
 * @property {boolean} gatekeeperRunning
 * @property {Part[]} orphans
 * @property {string[]} missing
 * @property {boolean} damaged
 *
 * @typedef {object} DiskUse
 * @property {number | null} imageBytes
 * @property {boolean} imagePulling
 * @property {Failure | null} imageFailure
 * @property {number} toolsBytes
 * @property {number} spacesBytes
 * @property {Record<string, number>} bytesBySpace
 * @property {number} freeBytes what cleanUpDisk() would reclaim
 * @property {boolean} freesImage
 *
 * @typedef {Part & {reason: 'in_use' | 'failed', message: string}} Kept
 * @typedef {{freedBytes: number, kept: Kept[], machine: {state: 'skipped'}}} CleanUp
 *
 * @typedef {object} Place
 * @property {'spacerun'} id
 * @property {'spacerun'} kind
 * @property {null} machine
 * @property {() => Promise<Availability>} check
 * @property {(spec: SpaceSpec, options?: CreateOptions) => Promise<void>} create
 * @property {() => Promise<ListedSpace[]>} list
 * @property {(id: string, argv: string[], options?: ExecOptions) => Promise<ExecResult>} exec
 * @property {(id: string) => Promise<string[]>} execArgv
 * @property {(id: string) => Promise<import('node:stream').Duplex>} connect
 * @property {(id: string) => Promise<void>} stop
 * @property {(id: string, options?: StartOptions) => Promise<void>} start
 * @property {(id: string) => Promise<Removal>} remove
 * @property {(id: string) => Promise<{check: string, message: string}[]>} verify
 * @property {() => Promise<DiskUse>} readDisk
 * @property {() => Promise<CleanUp>} cleanUpDisk
 * @property {() => Promise<void>} pullImage
 * @property {() => boolean} imagePulling
 * @property {(url: string) => void} requireWindowUpstream
 * @property {() => void} close ends the streams of connect(), and no space
 */

const isLoopback = matches(/^(localhost|.*\.localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\]|\[::ffff:7f.*|host\.docker\.internal)\.?$/);

/**
 * @param {PlaceOptions} options
 * @returns {Place}
 */
export function createSpacerunPlace(options) {
  const { SpaceError, owner, host } = options;
  if (typeof SpaceError !== 'function') throw new TypeError("Pass the host's SpaceError class.");
  if (!matches(/^[A-Za-z0-9._-]{1,64}$/)(owner)) {
    throw new SpaceError('invalid_owner', 'An owner is 1 to 64 of A-Z a-z 0-9 . _ -', null);
  }
  const cli = new Cli(options);
  const supplies = new Supplies(cli, options);
  const spaces = new Spaces(cli, supplies, options);
  return {
    id: 'spacerun',
    kind: 'spacerun',
    machine: null,
    check: () => spaces.check(),
    create: (spec, how) => spaces.create(spec, how),
    list: () => spaces.list(),
    exec: (id, argv, how) => spaces.exec(id, argv, how),
    execArgv: (id) => spaces.execArgv(id),
    connect: (id) => spaces.connect(id),
    stop: (id) => spaces.stop(id),
    start: (id, how) => spaces.start(id, how),
    remove: (id) => spaces.remove(id),
    verify: (id) => spaces.verify(id),
    close: () => spaces.close(),
    readDisk: () => supplies.readDisk(),
    cleanUpDisk: () => supplies.cleanUpDisk(spaces.creating.size > 0),
    pullImage: () => supplies.pullImage(),
    imagePulling: () => supplies.imagePulling(),
    // The key would go to whatever listens on the other machine's loopback, not the user's.
    requireWindowUpstream: (url) => {
      if (host && URL.canParse(url) && isLoopback(new URL(url).hostname)) {
        throw new SpaceError('host_loopback_unavailable',
          `These spaces run on ${host}, which cannot reach this machine's localhost.`, null);
      }
    },
  };
}
