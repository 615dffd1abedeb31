- id: refund-dollars
  input: ["I would like a refund.", "It is order 11."]
  expected: 40 USD
- id: refund-euros
  input: ["Please refund order 12."]
  expected: 25 EUR
- id: refund-pounds
  input: ["Can I get a refund?", "Number 13."]
  expected: 80 GBP
- id: where-is-it
  input: ["Where is my parcel?", "Order 12."]
  expected: shipped
- id: has-it-arrived
  input: ["Has order 11 arrived?"]
  expected: delivered
- id: no-number
  input: ["My parcel is late."]
  expected: order number
