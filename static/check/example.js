// A job that Flink refuses with "Insufficient number of network buffers".

/**
 * @param {string} id
 * @param {string} [input]
 * @param {string} [strategy]
 */
const vertex = (id, input, strategy) => ({
  id,
  parallelism: 48,
  inputs: input ? [{ id: input, ship_strategy: strategy, exchange: "pipelined_bounded" }] : [],
});

export const example = {
  config: `taskmanager.memory.process.size: 2g
taskmanager.memory.network.max: 1g
taskmanager.numberOfTaskSlots: 24
`,
  plan: {
    type: "STREAMING",
    nodes: [vertex("orders"), vertex("count", "orders", "HASH"), vertex("enrich", "count", "HASH"), vertex("sink", "enrich", "REBALANCE")],
  },
};
