import { expect, it } from '@jest/globals';

/** One contract for every store of a fleet's members. `start` gives an empty one. */
export function memberContract(start) {
  it('gives the reports that are new, and forgets a member that leaves', async () => {
    const members = await start();
    const { now } = await members.sync('a', 'first', undefined);
    await members.sync('a', undefined, undefined);
    expect(await members.read(now)).toEqual([
      { id: 'a', reportedAt: now, ageMs: expect.any(Number), report: 'first' },
    ]);
    expect(await members.read(now + 1)).toMatchObject([{ id: 'a', report: undefined }]);
    await members.leave('a');
    expect(await members.read(0)).toEqual([]);
  });

  it('gives each message once and in order, none from before joining, none that came late, and 500 at most', async () => {
    const members = await start();
    const send = (message) => members.send(message, Date.now() + 60_000);
    await send('before');
    const joined = await members.sync('a', undefined, undefined);
    expect([await send('one'), await members.send('late', joined.now - 1), await send('two')]).toEqual([
      true,
      false,
      true,
    ]);
    const { messages, cursor } = await members.sync('a', undefined, joined.cursor);
    expect([joined.messages, messages]).toEqual([[], ['one', 'two']]);
    expect((await members.sync('a', undefined, cursor)).messages).toEqual([]);
    for (let count = 0; count < 600; count++) await send('more');
    expect((await members.sync('a', undefined, cursor)).messages).toHaveLength(500);
  });
}
