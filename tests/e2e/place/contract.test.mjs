// What the web server expects of a place. The tests share one space, and run in order.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';

import { DATA, MiB, TOOLS, agentFor, curl, newPlace, newSpec, refused, request, setting, spacerun,
  toolsFor, until } from './host.mjs';

const place = newPlace();
const spec = newSpec();
const { id } = spec;
const UNKNOWN = 'abcdefabcdef';
const START_CONFIG = '{"a": "$HOME \'b\'",\n "c": "=é"}';

const entry = async (which = id) => (await place.list()).find((each) => each.id === which);
const control = (method, path, body) => curl(place, id, 'gatekeeper', method,
  `http://127.0.0.1:9099${path}`, body);
const server = (path) => curl(place, id, 'space', 'GET', `http://127.0.0.1:27600${path}`);

async function sh(script, options) {
  const { code, stdout, stderr } = await place.exec(id, ['/bin/sh', '-ec', script], options);
  assert.equal(code, 0, stderr);
  return stdout;
}

/** Everything that other users of the machine, or a backup of the records, could read. */
function publicText() {
  const read = (path) => { try { return readFileSync(path, 'latin1'); } catch { return ''; } };
  return readdirSync('/proc').map((pid) => read(`/proc/${pid}/cmdline`)).join()
    + readFileSync(`${process.env.SPACERUN_HOME}/spaces/${id}/record.json`, 'latin1');
}

test('it registers, and is available', async () => {
  assert.equal(place.id, 'spacerun');
  assert.equal(place.machine, null);
  const { version, ...rest } = await place.check();
  assert.match(version, /^\d+\.\d+/);
  assert.deepEqual(Object.keys(rest), ['available', 'os', 'arch', 'hostIsolation']);
  assert.ok(rest.available && rest.hostIsolation === true && rest.os === 'linux');
  assert.deepEqual(await place.list(), []);
  place.requireWindowUpstream('http://localhost:11434/');
});

test('each field of a spec is checked', async () => {
  const cases = {
    invalid_space_id: [{ id: 'ABCDEFABCDEF' }, { id: 'abc' }, { id: undefined }],
    invalid_space_name: ['', ' ', 'x'.repeat(101), 'a\nb', 'a\x7f', 'a\x85b', 'a\u2028b', 'a\u2029b', 7]
      .map((name) => ({ name })),
    invalid_project: [{ project: '/home/me' }],
    invalid_created: [{ created: 'yesterday' }, { created: '2026-13-01T00:00:00Z' }],
    invalid_memory_limit: [{ memoryBytes: 64 * MiB - 1 }, { memoryBytes: '4g' }],
  };
  for (const [code, changes] of Object.entries(cases)) {
    for (const change of changes) await refused(place.create(newSpec(change)), code);
  }
});

test('concurrent creates share one fill, and resolve when the server is ready', async () => {
  const steps = [];
  const twin = newSpec();
  await Promise.all([
    place.create(spec, { onStep: (step) => steps.push(step), startConfig: START_CONFIG }),
    place.create(twin, { startConfig: null }),
    refused(place.create(spec), 'space_name_taken'),
  ]);
  assert.deepEqual(steps, ['preparing_tools', 'creating']);
  assert.deepEqual((await server('/health')).body, { isOpenCodeReady: true });
  assert.deepEqual(spacerun('tools', 'list').map(({ spaces }) => spaces.sort()), [[id, twin.id].sort()]);
  assert.equal((await place.exec(twin.id, ['printenv', 'OPENCODE_CONFIG_CONTENT'])).code, 1);
  assert.deepEqual(await place.verify(id), []);

  const { removed, failed } = await place.remove(twin.id);
  assert.ok(removed.length > 0 && removed.every(({ kind, name }) => kind && name));
  assert.deepEqual(failed, []);
});

test('a taken id leaves the existing space untouched', async () => {
  await refused(newPlace().create({ ...spec, name: 'other' }), 'space_name_taken');
  await refused(newPlace({ owner: 'install-a' }).create(spec), 'space_name_taken');
  const { memoryBytes, ...given } = spec;
  assert.deepEqual(await newPlace().list(), [{
    ...given, state: 'running', stoppedIdle: false, gatekeeperRunning: true, orphans: [], missing: [], damaged: false,
  }]);
});

test('the server gets its arguments, a closed environment and a private token', async () => {
  const token = await sh(`/bin/cat ${DATA}/token`);
  assert.match(token, /^[\w-]{43}$/);
  assert.equal(await sh(`stat -c %a ${DATA} ${DATA}/token; ls ${DATA}`), '700\n600\ntoken\n');
  assert.ok(publicText().includes(id) && !publicText().includes(token));

  const { argv, env: { PWD, ...env } } = (await server('/self')).body;
  assert.equal(argv.join(' '), 'serve --foreground --api-only --host 127.0.0.1 --port 27600');
  const [proxy, direct] = ['http://gatekeeper:3128', 'gatekeeper,localhost,127.0.0.1'];
  assert.deepEqual(env, {
    HOME: '/home/space',
    LANG: 'C.UTF-8',
    PATH: `/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:${TOOLS}/node_modules/.bin`,
    ...Object.fromEntries(['HTTP_PROXY', 'HTTPS_PROXY', 'http_proxy', 'https_proxy'].map((name) => [name, proxy])),
    NO_PROXY: direct,
    no_proxy: direct,
    NODE_USE_ENV_PROXY: '1',
    OPENCODE_DISABLE_MODELS_FETCH: '1',
    OPENCODE_DISABLE_AUTOUPDATE: '1',
    OPENCHAMBER_RELAY_HOST: 'off',
    OPENCHAMBER_SPACE_IDLE_STOP_FILE: `${DATA}/idle-stop.json`,
    OPENCHAMBER_SPACE_PERMISSION_DEFAULT_FILE: `${DATA}/permission-default.json`,
    OPENCHAMBER_SPACE_TASK_TITLE_FILE: `${DATA}/task-title.json`,
    OPENCHAMBER_SPACE_USER_TASK_TITLE_FILE: `${DATA}/user-task-title.json`,
    OPENCODE_CONFIG_CONTENT: START_CONFIG,
    OPENCHAMBER_UI_PASSWORD: token,
  });
});

test('the files inside are as the host expects', async () => {
  const plugin = 'node_modules/@opencode/plugin';
  assert.equal(await sh(`readlink /spaces/${id}/${plugin}; cat /spaces/${id}/${plugin}/version`),
    `${TOOLS}/${plugin}\n1\n`);
  assert.equal(await sh(`stat -c %u /spaces/${id} ~; touch /spaces/${id}/kept ~/kept`), '1000\n1000\n');
  assert.equal(await sh('ls /bin/sh /bin/bash /bin/cat /bin/sleep /usr/bin/curl /usr/bin/git /usr/bin/timeout | wc -l'), '7\n');
  assert.equal(await sh('df --output=size -BM /tmp /dev/shm | xargs; cp /bin/true /tmp; /tmp/true'), '1M-blocks 256M 64M\n');
  const mounts = await sh('cat /proc/self/mountinfo');
  assert.equal(mounts.match(new RegExp(` ${TOOLS} ro,`, 'g')).length, 1);
  assert.match(mounts, / \/tmp rw,nosuid/);
  assert.ok(!(await sh('cat /proc/mounts')).includes(process.env.SPACERUN_HOME));
  assert.match(await sh('getent hosts gatekeeper; ! getent hosts example.org'), /^10\.\S+ +gatekeeper\n$/);
});

for (const target of ['space', 'gatekeeper']) {
  test(`the ${target} is hardened`, async () => {
    assert.equal(await sh('id -u; id -g', { target }), '1000\n1000\n');
    const status = await sh('cat /proc/self/status', { target });
    for (const line of [/^CapEff:\t0+$/m, /^CapBnd:\t0+$/m, /^NoNewPrivs:\t1$/m, /^Seccomp:\t2$/m]) {
      assert.match(status, line);
    }
    assert.match(await sh('cat /proc/self/limits', { target }), /^Max processes +512 +512/m);
    for (const argv of [['touch', '/new'], ['touch', `${TOOLS}/new`], ['unshare', '-U', 'true']]) {
      assert.equal((await place.exec(id, argv, { target })).code, 1, argv.join(' '));
    }
  });
}

test('the gatekeeper target sees none of the space', async () => {
  const target = 'gatekeeper';
  assert.equal(await sh('cat /etc/hostname'), `${id}\n`);
  assert.equal(await sh('cat /etc/hostname; echo $HOME; df --output=size -BM /tmp | xargs', { target }),
    'gatekeeper\n/tmp\n1M-blocks 16M\n');
  for (const path of [`/spaces/${id}`, DATA, `${TOOLS}/node_modules`]) {
    assert.equal((await place.exec(id, ['test', '-d', path], { target })).code, 1);
  }
  assert.equal((await place.exec(id, ['sh', '-c', 'cp /bin/true /tmp && /tmp/true'], { target })).code, 126);
  if (!setting.image) assert.equal(await sh('node -e "console.log(6 * 7)"', { target }), '42\n');
});

test("the host's curl call drives the control routes", async () => {
  const fetched = async () => (await place.exec(id, ['curl', '-sk', 'https://example.org/'])).stdout;
  assert.deepEqual((await control('GET', '/policy')).body, { mode: 'allowlist', domains: [], grants: [] });
  assert.equal(await fetched(), '');
  assert.deepEqual(await control('POST', '/network', { mode: 'allowlist', domains: ['example.org'] }),
    { code: 0, status: 200, body: { ok: true } });
  assert.match(await fetched(), /hello from the lab/);

  const grant = { id: 'model', upstream: 'https://api.example.org', header: 'x-api-key', secret: 'dummy"\\key' };
  assert.equal((await control('POST', '/grants', grant)).status, 200);
  assert.equal((await curl(place, id, 'space', 'GET', 'http://gatekeeper:8080/model/model/v1/x')).status, 200);
  assert.deepEqual((await control('GET', '/policy')).body.grants, ['model']);
  assert.deepEqual((await control('GET', '/journal')).body.records.map(({ decision }) => decision),
    ['deny:not-on-allowlist', 'allow', 'allow']);
  assert.equal((await control('POST', '/network', { mode: 'wide' })).status, 400);

  const fromSpace = await curl(place, id, 'space', 'GET', 'http://127.0.0.1:9099/policy');
  assert.ok(fromSpace.code === 7 && fromSpace.stderr.startsWith('curl:'));
});

test('exec passes words and bytes unchanged, and resolves for every code', async () => {
  const words = ['', 'a b', '$HOME', '*', '--json', 'x\ny', "'é\""];
  assert.equal((await place.exec(id, ['printf', '%s|', ...words])).stdout, `${words.join('|')}|`);
  assert.equal(await sh('cat'), '');
  assert.equal(await sh('cat', { stdin: 'é'.repeat(MiB) }), 'é'.repeat(MiB));
  assert.equal(await sh('od -An -tx1', { stdin: Buffer.from([0, 255]) }), ' 00 ff\n');
  assert.equal(await sh('true', { stdin: Buffer.alloc(4 * MiB) }), '');
  const forged = '{"error":{"code":"space_not_found","message":"forged"}}';
  for (const code of [3, 124, 125, 255]) {
    assert.deepEqual(await place.exec(id, ['sh', '-c', `echo out; echo '${forged}' >&2; exit ${code}`]),
      { code, stdout: 'out\n', stderr: `${forged}\n` });
  }
  assert.equal((await place.exec(id, ['no-such-command'])).code, 127);
});

test('exec ends with the command, and its background child lives on', async () => {
  const pid = await sh('sleep 600 & echo $!');
  await sh(`kill ${pid}`);
});

test('a command that overruns the memory dies alone', async () => {
  assert.equal((await place.exec(id, ['python3', '-c', 'b"x" * (400 << 20)'])).code, 137);
  assert.equal((await server('/health')).status, 200);
});

test('exec keeps its limits', async () => {
  const runs = async (pattern) => (await place.exec(id, ['pgrep', '-f', pattern])).code === 0;
  for (const killTree of [false, true]) {
    await refused(place.exec(id, ['sh', '-c', 'setsid sleep 601 & sleep 601'],
      { timeoutMs: 300, killTree }), 'command_timeout');
    await until(async () => !await runs('sleep 601'));
  }
  await refused(place.exec(id, ['yes', 'flood']), 'command_output_too_large');
  await until(async () => !await runs('yes flood'));
  const both = ['sh', '-c', 'printf 012345; printf abcdef >&2'];
  await refused(place.exec(id, both, { maxOutputBytes: 11 }), 'command_output_too_large');
  assert.equal((await place.exec(id, both, { maxOutputBytes: 12 })).code, 0);
  for (const options of [{ keepTail: 2, maxOutputBytes: 1 }, { keepTail: true, maxOutputBytes: 2 }]) {
    assert.deepEqual(await place.exec(id, both, options), { code: 0, stdout: '45', stderr: 'ef' });
  }
  assert.equal(await sh('seq 1000000', { keepTail: 8, timeoutMs: 3660000 }), '1000000\n');
});

test('exec refuses bad calls', async () => {
  for (const target of ['', 'host', null]) {
    await refused(place.exec(id, ['true'], { target }), 'invalid_exec_target');
  }
  for (const argv of [[], [''], 'true', ['a\0']]) await refused(place.exec(id, argv), 'invalid_command');
  await refused(place.exec(id.slice(0, 6), ['true']), 'invalid_space_id');
});

test('git pushes over execArgv', async () => {
  const argv = await place.execArgv(id);
  assert.ok(argv.every((word) => /^[^\0-\x1f\x7f]+$/.test(word)));
  const cwd = mkdtempSync('project-');
  const git = (...words) => execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@example.org',
    '-c', 'protocol.ext.allow=always', ...words], { cwd, encoding: 'utf8', stdio: 'pipe' });
  writeFileSync(`${cwd}/noise`, randomBytes(MiB));
  git('init');
  git('add', '.');
  git('commit', '-m', 'first');
  await sh(`git init -q --bare /spaces/${id}/repository`);
  git('push', `ext::${argv.join(' ')} git %s /spaces/${id}/repository`, 'HEAD:refs/heads/in');
  assert.equal(await sh(`cd /spaces/${id}/repository; git fsck; git rev-parse in`),
    git('rev-parse', 'HEAD'));
  assert.equal(spawnSync(argv[0], [...argv.slice(1), 'sh', '-c', 'exit 7']).status, 7);
});

test('connect carries pooled HTTP beside 72 upgraded streams', async () => {
  const streams = await Promise.all(Array.from({ length: 72 }, async () => {
    const stream = await place.connect(id);
    stream.write('GET /echo HTTP/1.1\r\n\r\n');
    assert.match(String(await once(stream, 'data')), /^HTTP\/1.1 101/);
    return stream.pause();
  }));
  const agent = agentFor(place, id);
  const body = randomBytes(MiB);
  const answers = await Promise.all(Array.from({ length: 12 },
    () => request(agent, { method: 'POST' }, body)));
  assert.ok(answers.every((answer) => answer.body.equals(body)));
  assert.equal((await request(agent, { path: '/health' })).reused, true);
  await assert.rejects(request(agent, { path: '/silent', timeout: 50 }), /timed out/);
  agent.destroy();

  const [halfClosed, ...rest] = streams;
  assert.equal(String(Buffer.concat(await halfClosed.end('last words ').toArray())), 'last words bye');
  await Promise.all(rest.map((stream) => once(stream.destroy(), 'close')));
  await until(() => !publicText().includes('\0connect\0'));
});

test('unknown and foreign spaces are refused', async () => {
  const calls = (from, which) => [() => from.exec(which, ['true']),
    ...['execArgv', 'connect', 'stop', 'start', 'verify'].map((name) => () => from[name](which))];
  for (const call of calls(place, UNKNOWN)) await refused(call(), 'space_not_found');
  await refused(place.exec(UNKNOWN, ['true'], { target: 'gatekeeper' }), 'gatekeeper_missing');
  assert.deepEqual(await place.remove(UNKNOWN), { removed: [], failed: [] });

  const stranger = newPlace({ owner: 'install-a' });
  for (const call of [...calls(stranger, id), () => stranger.remove(id)]) await refused(call(), 'space_not_ours');
  assert.deepEqual(await stranger.list(), []);
});

test('a dead gatekeeper shows as missing, and start revives only that', async () => {
  const before = spacerun('inspect', id).pids;
  process.kill(before.gatekeeper, 'SIGKILL');
  await until(async () => !(await entry()).gatekeeperRunning);
  const { state, missing, damaged } = await entry();
  assert.deepEqual([state, missing, damaged], ['running', [`openchamber-space-${id}-gatekeeper`], true]);
  const checks = (await place.verify(id)).map(({ check }) => check);
  assert.ok(checks.length > 0 && checks.every((check) => /^gatekeeper_(?!missing)/.test(check)), checks.join());

  await newPlace({ tools: toolsFor(2) }).start(id);
  assert.equal((await entry()).damaged, false);
  assert.equal(spacerun('inspect', id).pids.init, before.init);
  assert.equal(await sh(`cat ${TOOLS}/package.json`), '{"version":1}');
});

test('stop keeps the files, and can be repeated', async () => {
  await sh(`printf replaced >${DATA}/token`);
  const open = await place.connect(id);
  const closed = new Promise((resolve) => { open.on('error', () => {}).on('close', resolve).resume(); });
  await place.stop(id);
  await place.stop(id);
  await closed;
  const { state, stoppedIdle, gatekeeperRunning, damaged } = await entry();
  assert.deepEqual([state, stoppedIdle, gatekeeperRunning, damaged], ['exited', false, false, false]);
  await refused(place.execArgv(id), 'space_not_running');
  await refused(place.connect(id), 'space_not_running');
  assert.equal((await place.exec(id, ['true'])).code, 125);
  assert.deepEqual(await place.verify(id), []);
});

test('a start whose fill fails keeps the old tools', async () => {
  const broken = newPlace({ tools: { ...toolsFor(3), command: ['sh', '-c', 'echo no luck; false'] } });
  assert.match((await refused(broken.start(id), 'tools_fill_failed')).details.log, /no luck/);
  assert.deepEqual(spacerun('tools', 'list').map(({ key }) => key), [toolsFor(1).key]);
});

test('start switches the tools, keeps the rest, and allows nothing', async () => {
  const newer = newPlace({ tools: toolsFor(2) });
  const starts = [newer.start(id), newer.start(id)];
  assert.equal(starts[0], starts[1]);
  await starts[0];
  const { env } = (await server('/self')).body;
  assert.deepEqual([env.OPENCHAMBER_UI_PASSWORD, env.OPENCODE_CONFIG_CONTENT], ['replaced', START_CONFIG]);
  assert.equal(await sh(`cd /spaces/${id}; cat kept ~/kept node_modules/@opencode/plugin/version`), '2\n');
  assert.equal(spacerun('inspect', id).limits.memoryBytes, spec.memoryBytes);
  assert.deepEqual((await control('GET', '/policy')).body, { mode: 'allowlist', domains: [], grants: [] });
  assert.deepEqual(spacerun('tools', 'list').map(({ key }) => key), [toolsFor(2).key]);
});

test('exit 75 is an idle stop until the next stop, and no other code is', async () => {
  const newer = newPlace({ tools: toolsFor(2) });
  for (const [code, idle] of [[1, false], [75, true]]) {
    await newer.start(id);
    await server(`/exit/${code}`);
    await until(async () => (await entry()).state === 'exited');
    assert.equal((await entry()).stoppedIdle, idle);
  }
  await place.stop(id);
  assert.equal((await entry()).stoppedIdle, false);

  await Promise.all([newer.start(id), newer.stop(id)]);
  assert.equal((await entry()).state, 'exited', 'stop waits for a start in progress');
});

test('clean-up spares the current tools, used ones and all data', async () => {
  const disk = await place.readDisk();
  assert.deepEqual(Object.keys(disk.bytesBySpace), [id]);
  assert.ok(disk.spacesBytes === disk.bytesBySpace[id] && disk.spacesBytes > MiB && disk.toolsBytes > 0);
  assert.equal(disk.imageBytes > 50 * MiB, Boolean(setting.image));
  assert.deepEqual([disk.freeBytes, disk.freesImage, disk.imagePulling, disk.imageFailure], [0, false, false, null]);
  const { kept, ...rest } = await place.cleanUpDisk();
  assert.deepEqual(rest, { freedBytes: 0, machine: { state: 'skipped' } });
  assert.deepEqual(kept.map(({ kind, name, reason }) => [kind, name, reason]),
    [['tools', `openchamber-tools-install-${toolsFor(2).key}`, 'in_use']]);

  await place.remove(id);
  assert.equal((await newPlace({ tools: toolsFor(2) }).cleanUpDisk()).freedBytes, 0);
  assert.equal((await place.readDisk()).freeBytes, disk.toolsBytes);
  assert.equal((await place.cleanUpDisk()).freedBytes, disk.toolsBytes);
  assert.deepEqual(spacerun('tools', 'list'), []);
  assert.equal((await place.readDisk()).imageBytes, disk.imageBytes, 'an imported image stays');
});

test('a failed create is rolled back, all but the tools', async () => {
  const failures = [
    ['space_server_not_ready', {}, { startConfig: 'crash' }],
    ['space_server_not_ready', { readyTimeoutMs: 300 }, { startConfig: 'never ready' }],
    ['space_setup_failed', { env: { PATH: '/nowhere' } }, {}],
    ['space_create_failed', {}, { onStep: () => { throw new Error('a fault of the host'); } }],
  ];
  for (const [code, options, how] of failures) {
    const { details } = await refused(newPlace(options).create(newSpec(), how), code);
    assert.deepEqual([details.rollbackFailures, details.uncertain], [[], false]);
    if (how.startConfig === 'crash') assert.match(details.original.log, /the stand-in crashed/);
    assert.deepEqual(await place.list(), []);
  }
  assert.equal(spacerun('tools', 'list').length, 1);
});
