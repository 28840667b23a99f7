import { MongoClient } from 'mongodb';
import mongoose from 'mongoose';
import mongoose8 from 'mongoose8';
import { startMongodb } from '../test-kit/src/mongodb.js';

const LOCK_TIMEOUT = 24;

/** Writes, and then meets the lock of another transaction. */
async function conflicting(session, write, touchLocked) {
  session.startTransaction();
  try {
    await write({ session });
    await touchLocked({ session });
    await session.commitTransaction();
  } finally {
    await session.endSession();
  }
}

export const mongodbClients = {
  names: ['mongodb', 'Mongoose 9', 'Mongoose 8', "Mongoose 8's collection"],
  async start(atEnd, { deadPort }) {
    const server = await startMongodb();
    atEnd(() => server.stop());
    const options = { retryReads: false, maxPoolSize: 3 };
    const client = new MongoClient(server.url, options);
    atEnd(() => client.close());
    const [marks, accounts] = await Promise.all(
      ['marks', 'accounts'].map((name) => client.db().createCollection(name)),
    );
    await accounts.insertOne({ _id: 1, balance: 100 });
    const touch = (collection) => (given) =>
      collection.updateOne({ _id: 1 }, { $inc: { balance: 1 } }, given);
    const admin = client.db('admin');
    await admin.command({ setParameter: 1, transactionLifetimeLimitSeconds: 3_600 });
    const holder = client.startSession();
    holder.startTransaction();
    await touch(accounts)({ session: holder });
    const data = { failCommands: ['distinct'], errorCode: LOCK_TIMEOUT };
    await admin.command({ configureFailPoint: 'failCommand', mode: 'alwaysOn', data });
    const arrived = async () => (await marks.find().toArray()).map(({ name }) => name);
    const dead = [`mongodb://127.0.0.1:${deadPort}/test`, { serverSelectionTimeoutMS: 5 }];

    const through = async (library) => {
      const connection = await library
        .createConnection(server.url, { ...options, autoCreate: false, autoIndex: false })
        .asPromise();
      atEnd(() => connection.close());
      const Mark = connection.model('Mark', new library.Schema({ name: String }));
      const touchLocked = touch(connection.collection('accounts'));
      return {
        Mark,
        write: (name) => Mark.create({ name }),
        arrived,
        refused: () => library.createConnection(...dead).asPromise(),
        failedRead: () => Mark.distinct('name').exec(),
        rolledBack: async (name) =>
          conflicting(
            await connection.startSession(),
            (given) => Mark.create([{ name }], given),
            touchLocked,
          ),
      };
    };
    const older = await through(mongoose8);
    return {
      mongodb: {
        client,
        write: (name) => marks.insertOne({ name }),
        arrived,
        refused: () => new MongoClient(...dead).db().collection('marks').insertOne({}),
        failedRead: () => marks.distinct('name'),
        rolledBack: (name) =>
          conflicting(client.startSession(), (given) => marks.insertOne({ name }, given), touch(accounts)),
      },
      'Mongoose 9': await through(mongoose),
      'Mongoose 8': older,
      "Mongoose 8's collection": { write: (name) => older.Mark.collection.insertOne({ name }), arrived },
    };
  },
};
