// The trials under any weights and limits, by the rules of rescoring.py and study/shortlist.py.

function trialsOf({ columns, metrics, metricNames, params, runs }) {
  return columns.run.map((run, id) => ({
    id,
    run,
    optimizer: runs[run][0],
    seed: runs[run][1],
    number: columns.number[id],
    value: Number(columns.value[id]),
    ownViolation: Number(columns.ownViolation[id]),
    mayLead: columns.mayLead[id],
    trainingSeed: columns.trainingSeed[id],
    error: columns.error[id],
    metrics: new Map(metricNames.map((name, at) => [name, Number(metrics[at][id])])),
    params: params.map((column) => column[id]),
  }));
}

function excess({ min, max }, metric) {
  if (Number.isNaN(metric)) return Infinity;
  if (min !== null && metric < min) return (min - metric) / (Math.abs(min) || 1);
  if (max !== null && metric > max) return (metric - max) / (Math.abs(max) || 1);
  return 0;
}

// Gives each trial its `score` and `violation`, and as `cost` the score turned so that lower is better.
function rescore(trials, sign, { weights, limits }) {
  for (const trial of trials) {
    const { metrics, error } = trial;
    trial.score = trial.value;
    if (weights && error === null) {
      const time = -Math.expm1(-metrics.get("time") / weights.time_scale);
      trial.score = weights.loss_weight * metrics.get("loss") + weights.time_weight * time;
    }
    let total = 0;
    for (const [name, limit] of limits) total += excess(limit, metrics.get(name) ?? NaN);
    trial.violation = error === null ? Math.max(trial.ownViolation, total) : Infinity;
    trial.cost = error === null ? sign * trial.score : Infinity;
  }
}

// Within the limits by score, then outside them by how far, then failures.
function byRank(first, second) {
  return first.violation - second.violation || first.cost - second.cost || 0;
}

// The best of the runs' leaders. One that leads under several training seeds stands with its middle result.
function bestOf(trials) {
  const leaders = new Map();
  for (const trial of trials) {
    const leader = leaders.get(trial.run);
    if (trial.mayLead && (!leader || byRank(trial, leader) < 0)) leaders.set(trial.run, trial);
  }
  const sightings = new Map();
  for (const leader of [...leaders.values()].sort(byRank)) {
    const key = JSON.stringify(leader.params);
    const seen = sightings.get(key) ?? sightings.set(key, []).get(key);
    if (!seen.some(({ trainingSeed }) => trainingSeed === leader.trainingSeed)) seen.push(leader);
  }
  const middles = [...sightings.values()].map((seen) =>
    seen.slice(0, Math.floor(seen.length / 2) + 1).findLast(({ error }) => error === null),
  );
  return middles.filter(Boolean).sort(byRank)[0];
}

// Those that no other beats on both measures, in order along the first.
function frontOf(trials, first, second) {
  const ordered = trials.toSorted((a, b) => first.cost(a) - first.cost(b) || second.cost(a) - second.cost(b));
  let lowest = Infinity;
  return ordered.filter((trial) => second.cost(trial) < lowest && ((lowest = second.cost(trial)), true));
}

// One scenario's trials, what the reader asks of them, and which are pinned. Its views listen for changes.
class Choices extends EventTarget {
  constructor(data) {
    super();
    this.data = data;
    this.trials = trialsOf(data);
    this.recommended = this.trials[data.recommended];
    this.own = { weights: data.weights, limits: new Map(data.limits) };
    this.measures = measuresOf(data);
    this.pinned = [];
    this.front = [];
    this.ask(this.own);
  }

  ask(wishes) {
    const comparable = ({ weights, limits }) => JSON.stringify([weights, [...limits].sort()]);
    this.wishes = wishes;
    this.isChanged = comparable(wishes) !== comparable(this.own);
    rescore(this.trials, this.data.sign, wishes);
    this.best = this.isChanged ? bestOf(this.trials) : this.recommended;
    this.announce();
  }

  togglePin(trial) {
    this.pinned = this.pinned.includes(trial) ? this.pinned.filter((each) => each !== trial) : [...this.pinned, trial];
    this.announce();
  }

  announce() {
    this.dispatchEvent(new Event("change"));
  }

  watch(listener) {
    this.addEventListener("change", listener);
    listener();
  }

  measure(metric) {
    return this.measures.find((each) => each.metric === metric);
  }

  // The recommendation may need fewer rounds than its trial had.
  paramsOf(trial) {
    return trial === this.recommended ? this.data.recommendedParams : trial.params;
  }
}

// The score and each metric: its name, how to read it from a trial, and which way is better (0 if unknown).
function measuresOf({ metricNames, headline, sign, target, timeUnit, limits }) {
  const unit = timeUnit ? ` (${timeUnit})` : "";
  const measure = (name, title, way, of, metric) => ({ name, title, way, of, metric, cost: (trial) => (way || 1) * of(trial) });
  const metrics = metricNames.map((name) => {
    const limit = new Map(limits).get(name);
    const rises = /(accuracy|r2|f1|auc|precision|recall|reward|reached)$/i.test(name) || limit?.max === null;
    const falls = /(loss|error|mae|mse|perplexity|time|cost)$/i.test(name) || limit?.min === null;
    const title = name === "time" ? name + unit : name;
    return { ...measure(name, title, rises ? -1 : falls ? 1 : 0, (trial) => trial.metrics.get(name), name), isUsual: headline.includes(name) || !!limit };
  });
  metrics.sort((a, b) => b.isUsual - a.isUsual);
  return [{ ...measure("score", target ? `time to the target${unit}` : "score", sign, (trial) => trial.score), isUsual: true }, ...metrics];
}
