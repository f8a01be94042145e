// Uses the npm package as a TypeScript program would. `make lint-place` compiles and runs it.
import assert from 'node:assert/strict';
import { createSpacerunPlace, type Place } from 'spacerun-place';
import { spacerunForDocker } from 'spacerun-place/openchamber';
import 'spacerun-place/register';

class SpaceError extends Error {
  constructor(readonly code: string, message: string, readonly details?: unknown) {
    super(message);
  }
}

const place: Place = createSpacerunPlace({ owner: 'test', SpaceError, spacerunPath: '/nowhere' });
const answer = await place.check();
assert.ok(!answer.available && answer.code === 'spacerun_missing');

await assert.rejects(spacerunForDocker(import.meta.url), { code: 'server_unsupported' });

// @ts-expect-error The declarations know the targets.
await assert.rejects(place.exec('abcdefabcdef', ['true'], { target: 'host' }), SpaceError);
