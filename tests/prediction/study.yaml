format: 1
name: prediction
columns:
  id: {type: id}
  tied: {type: time, max: 20, unit: months}
  tied_entry: {type: time, max: 20}
  untied: {type: time, max: 100, resolution: 0.1}
  status: {type: event, event: 1, censored: 0}
  cause: {type: event, censored: 0, causes: {relapse: 1, death: 2}}
  age: {type: number, range: [25, 92]}
  marker: {type: number, range: [0, 30]}
  dose: {type: number, range: [-1, 1]}
  copies: {type: number, range: [1, 3]}
  arm: {type: category, levels: [a, b, c]}
  sex: {type: category, levels: [f, m]}
