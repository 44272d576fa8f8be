Feature: A seat that comes free goes to whoever has waited longest

  Background:
    Given mail is stubbed
    And seat "A1" was sent list seat
      | cents | 4500 |
    And seat "A1" was sent hold seat
      | customer | ada |
    When seat "A1" is sent join waiting list
      | customer | bob |
    Then seat "A1" records joined waiting list
      | customer | bob |

  @deadlines
  Scenario: Neither the holder nor the next in line pays
    When 10 minutes pass
    Then seat "A1" records hold expired at 2026-01-01T00:10:00Z
      | booking | A1-1 |
    And seat "A1" records seat offered
      | booking | customer |
      | A1-2    | bob      |
    And mail receives a call of send
      | to  | subject         | key   |
      | bob | Seat A1 is free | (any) |
    And the query free seats returns nothing
    When 10 minutes pass
    Then seat "A1" records hold expired at 2026-01-01T00:20:00Z
      | booking | A1-2 |
    And the query free seats returns ["A1"]

  Scenario Outline: Nobody stands in line twice, or behind their own hold
    When seat "A1" is sent join waiting list
      | customer | <customer> |
    Then it is rejected with no need to wait

    Examples:
      | customer |
      | ada      |
      | bob      |

  Scenario: The mail server is down when the seat comes free
    Given the next 3 calls of send on mail fail with connection error
    When 16 minutes pass
    Then a handler fails with connection error
    And mail offer is parked
    And seat "A1" records hold expired
      | booking | A1-1 |
    And seat "A1" records seat offered
      | booking | customer |
      | A1-2    | bob      |
    When mail offer is retried
    Then mail receives a call of send
      | to  | subject         | key   |
      | bob | Seat A1 is free | (any) |
