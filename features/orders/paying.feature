Feature: Orders must be paid within half an hour

  Background:
    Given order "o-1" was sent place order
      """
      {
        "customer": "ada",
        "lines": [
          {"item": "tea", "quantity": 2, "price": 3.50},
          {"item": "scone", "quantity": 1, "price": 2.25}
        ]
      }
      """

  Scenario: The customer pays in time
    When 29 minutes pass
    And order "o-1" is sent pay order
    Then order "o-1" records order paid
    And the query order summary for "o-1" returns
      | customer | total | status |
      | ada      | 9.25  | paid   |

  @deadlines
  Scenario: The customer pays too late
    When 30 minutes pass
    Then order "o-1" records order cancelled
    When order "o-1" is sent pay order
    Then it is rejected with not payable
      | status | cancelled |
    And the query orders by status returns
      | cancelled | 1 |
