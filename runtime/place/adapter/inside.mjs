/** What the web server expects to find in a space. */

export const SERVER_PORT = '27600';
export const TOOLS = '/opt/openchamber-tools';
export const DATA = '/home/space/.openchamber-space';
export const SERVER = ['openchamber', 'serve', '--foreground', '--api-only', '--host', '127.0.0.1',
  '--port', SERVER_PORT];

/** The web server's own, whatever the size of the machine. */
export const FIXED_LIMITS = ['--pids-limit=512', '--tmp-size=256m', '--shm-size=64m',
  '--max-tunnels=64', '--max-corridor=128', '--max-window=64'];

/** Beside the proxy variables, HOME and PATH, which spacerun sets. */
export const ENVIRONMENT = {
  NO_PROXY: 'gatekeeper,localhost,127.0.0.1',
  no_proxy: 'gatekeeper,localhost,127.0.0.1',
  OPENCODE_DISABLE_MODELS_FETCH: '1',
  OPENCODE_DISABLE_AUTOUPDATE: '1',
  OPENCHAMBER_RELAY_HOST: 'off',
  OPENCHAMBER_SPACE_IDLE_STOP_FILE: `${DATA}/idle-stop.json`,
  OPENCHAMBER_SPACE_PERMISSION_DEFAULT_FILE: `${DATA}/permission-default.json`,
  OPENCHAMBER_SPACE_TASK_TITLE_FILE: `${DATA}/task-title.json`,
  OPENCHAMBER_SPACE_USER_TASK_TITLE_FILE: `${DATA}/user-task-title.json`,
};

/** The token is read at every start, because the host replaces it in between. */
export const MAIN_SCRIPT = `until [ -s ${DATA}/token ]; do /bin/sleep 0.1; done
OPENCHAMBER_UI_PASSWORD=$(/bin/cat ${DATA}/token) || exit
export OPENCHAMBER_UI_PASSWORD
exec "$@"`;

/** $1 is the work folder. The token comes on stdin, and goes last: it lets the server start. */
export const SETUP_SCRIPT = `set -e
mkdir -p "$1/node_modules/@opencode"
ln -s ${TOOLS}/node_modules/@opencode/plugin "$1/node_modules/@opencode/plugin"
umask 077
mkdir -p ${DATA}
cat >${DATA}/token.new
mv ${DATA}/token.new ${DATA}/token`;

export const HEALTH_ARGV = ['/usr/bin/curl', '--disable', '--noproxy', '*', '--silent', '--show-error',
  '--fail', '--max-time', '3', `http://127.0.0.1:${SERVER_PORT}/health`];
