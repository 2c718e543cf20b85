format: 1
name: nsaid-bleeding
columns:
  person_id: {type: id}
  days: {type: time, max: 1826}
  bleed: {type: event, event: 1, censored: 0}
  drug: {type: category, levels: [diclofenac, celecoxib]}
  age: {type: number, range: [18, 100]}
  sex: {type: category, levels: [female, male]}
  ulcer: {type: number, levels: [0, 1]}
