// What does not depend on the root filesystem. The caller has no cgroup, so the grade is basic.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { once } from 'node:events';
import { resolve } from 'node:path';
import { test } from 'node:test';

import { SpaceError, curl, newPlace, newSpec, refused, setting, toolsFor, until } from './host.mjs';

const place = newPlace({ allowBasic: true });

/** spacerun, but killed once the verb has done its work. */
function killedAfter(verb) {
  const path = resolve(`killed-after-${verb}`);
  writeFileSync(path, `#!/bin/sh\n[ "$1" = ${verb} ] || exec spacerun "$@"\nspacerun "$@"; kill -9 $$`,
    { mode: 0o755 });
  return newPlace({ allowBasic: true, spacerunPath: path });
}

test('below grade strong it is unavailable, unless allowBasic', async () => {
  const { available, code, message } = await newPlace().check();
  assert.deepEqual([available, code], [false, 'grade_unavailable']);
  assert.match(message, /cgroup.*allowBasic/is);
  await refused(newPlace().create(newSpec()), 'limit_unenforceable');
  assert.equal((await place.check()).available, true);
});

test('a missing program is unavailable, and never an empty list', async () => {
  const absent = newPlace({ spacerunPath: '/nowhere/spacerun' });
  assert.equal((await absent.check()).code, 'spacerun_missing');
  await refused(absent.list(), 'command_spawn_failed');
  await refused(absent.exec('abcdefabcdef', ['true']), 'command_spawn_failed');
  await refused(newPlace({ spacerunPath: '/bin/true' }).list(), 'spacerun_failed');
  assert.throws(() => newPlace({ owner: 'a b' }), { code: 'invalid_owner' });
});

test('running out of descriptors is an error, and does not end the host', async () => {
  const path = resolve('always-running');
  writeFileSync(path, '#!/bin/sh\necho \'{"state":"running"}\'', { mode: 0o755 });
  const script = `import { openSync } from 'node:fs';
    import { newPlace, refused } from '${new URL('host.mjs', import.meta.url)}';
    const place = newPlace({ spacerunPath: '${path}' });
    const { parse } = JSON;
    JSON.parse = (text) => { // Between connect's two processes.
      try { for (;;) openSync('/dev/null'); } catch { return parse(text); }
    };
    await refused(place.connect('abcdefabcdef'), 'command_spawn_failed');
    await refused(place.list(), 'command_spawn_failed');`;
  execFileSync('sh', ['-c', 'ulimit -n 128; exec node --input-type=module -e "$0"', script]);
});

test('a failed check is no reason to drop the memory limit', async () => {
  const path = resolve('failing-check');
  writeFileSync(path, `#!/bin/sh\n[ "$1" = check ] || exec spacerun "$@"
    echo '{"available":false,"code":"sandbox_failed","message":"not now"}'; exit 1`, { mode: 0o755 });
  await refused(newPlace({ allowBasic: true, tools: null, spacerunPath: path, command: ['true'] })
    .create(newSpec()), 'limit_unenforceable');
});

test('an interrupted create is uncertain, and rolled back', async () => {
  const { details } = await refused(killedAfter('create').create(newSpec()), 'command_killed');
  assert.deepEqual([details.uncertain, details.rollbackFailures], [true, []]);
  assert.deepEqual(await place.list(), []);
});

test('a command of its own runs with no tools, and a closed port is an error', async () => {
  const spec = newSpec();
  const source = readFileSync(new URL('stand_in.py', import.meta.url), 'utf8');
  const bare = newPlace({ allowBasic: true, tools: null, env: { COLOUR: 'blue' },
    command: ['sh', '-c', 'python3 -c "$0" 27600; sleep 600', source] });
  await bare.create(spec);
  const ask = (path) => curl(bare, spec.id, 'space', 'GET', `http://127.0.0.1:27600${path}`);
  const { env } = (await ask('/self')).body;
  assert.ok(env.COLOUR === 'blue' && env.OPENCHAMBER_UI_PASSWORD);
  await refused(killedAfter('exec').exec(spec.id, ['true']), 'command_killed');

  await ask('/exit/0');
  const [error] = await once(await bare.connect(spec.id), 'error');
  assert.ok(error instanceof SpaceError);
  const unheard = await bare.connect(spec.id);
  await until(() => unheard.closed); // With no listener, its error must not end this process.
  assert.equal(unheard.errored.code, 'connect_failed');
  await bare.remove(spec.id);
});

test('lost parts show in the list, and a lost record is a missing gatekeeper', async () => {
  const { id } = newSpec();
  const folder = `${process.env.SPACERUN_HOME}/spaces/${id}`;
  const part = (name) => `openchamber-space-${id}-${name}`;
  await place.create(newSpec({ id }));
  await place.stop(id);
  rmSync(`${folder}/work`, { recursive: true });
  const [{ damaged, missing }] = await place.list();
  assert.deepEqual([damaged, missing], [true, [part('volume-work')]]);

  writeFileSync(`${folder}/record.json`, '{');
  const [{ state, orphans, name, project, created }] = await place.list();
  assert.deepEqual([name, project, created], [id, '', '']);
  assert.deepEqual([state, orphans], ['missing', [{ kind: 'volume', name: part('volume-home') }]]);
  await refused(place.start(id), 'gatekeeper_missing');
  await refused(place.exec(id, ['true'], { target: 'gatekeeper' }), 'gatekeeper_missing');
  await refused(place.create(newSpec({ id })), 'space_name_taken');
  assert.deepEqual((await place.verify(id)).map(({ check }) => check), ['gatekeeper_missing']);
  await place.readDisk();

  await refused(newPlace({ owner: 'another' }).remove(id), 'space_not_ours');
  assert.deepEqual((await place.remove(id)).failed, []);
  assert.deepEqual(await place.list(), []);
});

test('a purpose or a passkey that it cannot honour is refused', async () => {
  await refused(place.create(newSpec({ purpose: 'pr-fix-loop-approval' })), 'invalid_space_purpose');
  await refused(place.create(newSpec(), { activation: {} }), 'root_activation_unexpected');
  await refused(place.start('abcdefabcdef', { activation: {} }), 'root_activation_unexpected');
  assert.deepEqual([place.kind, await place.list()], ['spacerun', []]);
});

test("a name that looks like an id is not that id's space, and close() ends only streams", async () => {
  const spec = newSpec({ name: 'abcdefabcdef' });
  await place.create(spec);
  assert.deepEqual(await place.remove(spec.name), { removed: [], failed: [] });
  await refused(place.stop(spec.name), 'space_not_found');
  const stream = await place.connect(spec.id);
  place.close();
  await once(stream, 'close');
  assert.equal((await place.list())[0].state, 'running');
  await place.remove(spec.id);
});

test('the space of a fill is not listed, and reaches only what `allow` names', async () => {
  const command = ['sh', '-c', `curl -sf https://example.org/ && ! curl -s https://other.example.org/ &&
    touch waiting && until [ -e go ]; do sleep 0.02; done; exit 9`];
  const tools = { ...toolsFor(4), command, allow: ['example.org'] };
  const failed = refused(newPlace({ allowBasic: true, tools }).create(newSpec()), 'tools_fill_failed');
  const drafts = `${process.env.SPACERUN_HOME}/drafts`;
  const volume = () => `${drafts}/${readdirSync(drafts)[0]}/volume/root`;
  await until(() => existsSync(`${volume()}/waiting`));
  assert.deepEqual(await place.list(), []);
  writeFileSync(`${volume()}/go`, '');
  assert.match((await failed).message, /status 9/);
});

test('one download serves all who wait for it, and clean-up frees the image', async () => {
  const pulling = newPlace({ allowBasic: true, image: setting.registryImage, tools: null });
  const steps = [];
  // This image has no curl, so the create goes as far as the readiness check.
  await refused(pulling.create(newSpec(), { onStep: (step) => steps.push(step) }), 'space_server_not_ready');
  assert.deepEqual(steps, ['downloading_image', 'creating']);
  const { imageBytes, freeBytes, freesImage } = await pulling.readDisk();
  assert.ok(freesImage && imageBytes > 0 && freeBytes >= imageBytes);
  assert.equal((await pulling.cleanUpDisk()).freedBytes, freeBytes);
  assert.equal((await pulling.readDisk()).imageBytes, null);

  assert.equal(pulling.imagePulling(), false);
  const pulls = [pulling.pullImage(), pulling.pullImage()];
  assert.equal(pulling.imagePulling(), true);
  await Promise.all(pulls);
  assert.equal(pulling.imagePulling(), false);
  assert.equal((await pulling.readDisk()).imageBytes, imageBytes);

  const next = newPlace({ image: 'newer', retiredImages: [setting.registryImage], tools: null });
  assert.equal((await next.readDisk()).freesImage, false);
  assert.ok((await next.cleanUpDisk()).freedBytes >= imageBytes);
});

test('a failed download is remembered', async () => {
  const absent = newPlace({ allowBasic: true, image: 'registry.example.org/absent:1' });
  const { message } = await refused(absent.pullImage(), 'image_pull_failed');
  assert.deepEqual((await absent.readDisk()).imageFailure, { code: 'image_pull_failed', message });
});
