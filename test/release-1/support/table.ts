// The table's raw items, with `data` opened for reading.
import { DynamoDBClient, PutItemCommand, paginateScan } from '@aws-sdk/client-dynamodb';
import { gunzipSync, gzipSync } from 'node:zlib';
import { entriesOf } from './fixtures.ts';

async function withTable({ env }, use) {
  const client = new DynamoDBClient({ endpoint: env.AWS_ENDPOINT_URL_DYNAMODB });
  return use(client, env.NODESYNC_TABLE).finally(() => client.destroy());
}

function opened({ pk, sk, v, seq, expires, data }) {
  const json = data?.B ? gunzipSync(data.B).toString() : data?.S;
  return {
    pk: pk.S,
    sk: sk.S,
    v: Number(v?.N),
    seq: Number(seq?.N),
    ...(expires && { expires: Number(expires.N) }),
    ...(data?.B && { gzip: true }),
    data: json && JSON.parse(json),
  };
}

function raw({ pk, sk, v, seq, expires, gzip, data }) {
  const json = JSON.stringify(data);
  return {
    pk: { S: pk },
    sk: { S: sk },
    v: { N: `${v}` },
    seq: { N: `${seq}` },
    ...(expires && { expires: { N: `${expires}` } }),
    data: gzip ? { B: gzipSync(json) } : { S: json },
  };
}

export const readTable = (d) =>
  withTable(d, async (client, TableName) => {
    const items = [];
    for await (const { Items } of paginateScan({ client }, { TableName, ConsistentRead: true }))
      items.push(...Items.map(opened));
    return items.sort((a, b) => (`${a.pk} ${a.sk}` < `${b.pk} ${b.sk}` ? -1 : 1));
  });

export const writeTable = (d, items) =>
  withTable(d, (client, TableName) =>
    Promise.all(items.map((item) => client.send(new PutItemCommand({ TableName, Item: raw(item) })))),
  );

/** Which entries of a log share an item depends on timing, so each is compared by itself. */
export const unbatched = (items) =>
  items.flatMap((item) =>
    /^(history|disruptions)#/.test(item.pk) && Array.isArray(item.data)
      ? item.data.map((entry) => ({ ...item, gzip: undefined, data: [entry] }))
      : item,
  );

export const itemsOf = (stage) =>
  entriesOf(stage, 'item').map(([key, item]) => {
    const [pk, sk] = key.split(' | ');
    return { pk, sk, ...item };
  });
