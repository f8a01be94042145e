import { TOOLS_MOUNT_PATH } from './layout.js';
import { FILLER_PROGRAM } from './tools-filler.js';

export const buildToolsFillRunArgs = ({ containerName, labelArguments, toolsVolume, image }) => [
  'run', `--name=${containerName}`, ...labelArguments, `--volume=${toolsVolume}:${TOOLS_MOUNT_PATH}`,
  image, 'node', '-e', FILLER_PROGRAM, TOOLS_MOUNT_PATH];
