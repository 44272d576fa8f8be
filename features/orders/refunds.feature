Feature: Money that may have been taken is paid back
  When the provider does not say whether a charge went through, we refund it, and keep trying until that works.

  Background:
    Given payments is stubbed
      | charge | ch_1 |
    And order "o-1" was sent place order
      | customer | lines                                           |
      | ada      | [{"item": "tea", "quantity": 2, "price": 3.50}] |
    And the next 2 calls of charge on payments fail with timeout error after taking effect
    And order "o-1" is sent pay by card
    And a handler fails with timeout error
    And order "o-1" records payment requested
      | amount | 7.00 |
    And payments receives a call of charge
      | order id | amount | key   |
      | o-1      | 7.00   | (any) |

  Scenario: The provider is down for the first refund
    Given the next call of refund on payments fails with connection error
    When 1 minute passes
    Then a handler fails with connection error
    And order "o-1" records refund due
    When 1 minute passes
    Then order "o-1" records refunded
    And payments receives a call of refund
      | order id | key   |
      | o-1      | (any) |

  Scenario: The provider stays down until somebody steps in
    Given the next 5 calls of refund on payments fail with connection error
    When 2 hours pass
    Then a handler fails with connection error
    And pay back is parked
    And order "o-1" records refund due
    And order "o-1" records order cancelled
    When pay back is retried
    Then order "o-1" records refunded
    And payments receives a call of refund
      | order id | key   |
      | o-1      | (any) |
    And nothing is parked
