export const TOOLS_MOUNT_PATH = '/opt/openchamber-tools';
export const SPACE_SERVER_PORT = 27600;
export const SPACE_TOKEN_PATH = '/home/space/.openchamber-space/token';

export const SPACE_ENVIRONMENT = Object.freeze({
  HOME: '/home/space',
  PATH: `/usr/local/bin:/usr/bin:/bin:${TOOLS_MOUNT_PATH}/node_modules/.bin`,
  HTTPS_PROXY: 'http://gatekeeper:3128',
  NO_PROXY: 'gatekeeper,localhost,127.0.0.1',
  NEW_IN_THIS_VERSION: 'yes',
});

export const SPACE_SERVER_COMMAND = Object.freeze(
  ['/bin/sh', '-c', `exec openchamber serve --api-only --port ${SPACE_SERVER_PORT}`]);
