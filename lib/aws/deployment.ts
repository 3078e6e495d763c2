import { DynamoDBClient, type DynamoDBClientConfig } from '@aws-sdk/client-dynamodb';
import { SQSClient } from '@aws-sdk/client-sqs';
import { CLIENT_CONFIG } from './client-config.ts';
import { ClusterStore } from '../store/cluster-store.ts';
import { GuardStore } from '../store/guard-store.ts';
import { HistoryStore } from '../store/history-store.ts';
import { InventoryStore } from '../store/inventory-store.ts';
import { PlacementStore } from '../store/placement-store.ts';
import { Queues } from './queues.ts';
import { RuleStore } from '../store/rule-store.ts';
import type { Settings } from './settings.ts';
import { SourceStore } from '../store/source-store.ts';
import { Table } from '../store/table.ts';

/** One deployment's table and queues. */
export interface Deployment {
  settings: Settings;
  sqs: SQSClient;
  queues: Queues;
  inventory: InventoryStore;
  rules: RuleStore;
  clusters: ClusterStore;
  guard: GuardStore;
  history: HistoryStore;
  placements: PlacementStore;
  sources: SourceStore;
}

/** For a caller whose own environment does not lead to the deployment. */
export type Access = Pick<DynamoDBClientConfig, 'region' | 'credentials'> & {
  dynamoDbUrl?: string;
  sqsUrl?: string;
};

export function openDeployment(
  settings: Settings,
  { dynamoDbUrl, sqsUrl, ...access }: Access = {},
): Deployment {
  const table = new Table(
    new DynamoDBClient({ ...CLIENT_CONFIG, ...access, endpoint: dynamoDbUrl }),
    settings.table,
  );
  const sqs = new SQSClient({ ...CLIENT_CONFIG, ...access, endpoint: sqsUrl, useQueueUrlAsEndpoint: false });
  return {
    settings,
    sqs,
    queues: new Queues(sqs, settings),
    inventory: new InventoryStore(table),
    rules: new RuleStore(table),
    clusters: new ClusterStore(table),
    guard: new GuardStore(table),
    history: new HistoryStore(table),
    placements: new PlacementStore(table),
    sources: new SourceStore(table),
  };
}
