extends: demo
run: [gru, borrow, colour, advinf]
always_run: []
also: []
variants:
  gru:
    captioner: gru.py:GRU
    options: {width: 96, word_width: 32, dropout: 0.1, epochs: 20, learning_rate: 0.004, choose_by: cross-entropy}
  borrow: {captioner: functions.py:borrow, options: {count: 10}, selector: consensus}
  colour: {captioner: functions.py:name_the_colour, selector: greedy}
